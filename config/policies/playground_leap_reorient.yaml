# MuJoCo Playground's policy that turns a cube in a LEAP hand. Its exporter writes no description.
format: 1
rate: 20
joints:
  [if_mcp, if_rot, if_pip, if_dip, mf_mcp, mf_rot, mf_pip, mf_dip,
   rf_mcp, rf_rot, rf_pip, rf_dip, th_cmc, th_axl, th_mcp, th_ipl]
default_position: [0.8, 0, 0.8, 0.8, 0.8, 0, 0.8, 0.8, 0.8, 0, 0.8, 0.8, 0.8, 0.8, 0.8, 0]
gains: {stiffness: 3, damping: 0.2}
observations:
  - {term: joint_position}
  - {term: joint_position_error}
  # The grasp site's position less the cube's.
  - {term: object_position, source: cube, frame: grasp_site, inverse: true, axes: base_link}
  # The cube's rotation times the inverse of the goal's.
  - {term: object_rotation, source: cube, relative_to: goal, axes: base_link, form: last_two_rows}
  - {term: last_action}
action: {kind: joint_position, scale: 0.5, adds_to: last_target, target_clip: limits}
