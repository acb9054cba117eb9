# Remakes policies/pick: sim2real train pick -o FOLDER
format: 1
deployment: ../pick.yaml
expert: pick
seed: 0
steps: 12000
policy:
  rate: 20
  joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3, finger]
  default_position: [0, -1.5, 2.0, -0.5, 0, 0, 0.04]
  gains:
    stiffness: [1200, 1200, 800, 300, 300, 100, 400]
    damping: [60, 60, 40, 15, 15, 5, 40]
    gravity_compensation: true
  observations:
    - {term: tool_position_error, scale: 10}
    # The same error again, magnified, for the last centimetres.
    - {term: tool_position_error, scale: 50, clip: 1}
    - {term: tool_rotation_error, scale: 3}
    - {term: tool_linear_velocity, scale: 5}
    # 1 when the gripper is open, and -1 when it is as narrow as the cube or narrower.
    - {term: joint_position_normalised, joints: [finger], lower: 0.02, upper: 0.04, clip: 1}
  action:
    - kind: tool_increment
      joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
      axes: [x, y, z, rz]
      scale: [0.007, 0.007, 0.007, 0.035]
      clip: 1
    - {kind: joint_switch, joints: [finger], negative: 0, otherwise: 0.04}
  tool: tool
# Each episode draws its dynamics from these ranges. The goal is always exact.
randomise:
  command_delay: [0, 0.08]
  payload: [0, 1.0]
  joint_friction: [0, 0.5]
  joint_damping: [0, 2.0]
  motor_strength: [0.8, 1.2]
