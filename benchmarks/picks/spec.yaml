# The shipped pick policy on a Franka. It works in the tool's space, so its terms stay the same.
format: 1
rate: 20
joints: [joint1, joint2, joint3, joint4, joint5, joint6, joint7, finger_joint1]
default_position: [0, 0.05, 0, -2.3, 0, 2.35, 0.7854, 0.04]
# Those of the actuators in panda.xml.
gains:
  stiffness: [4500, 4500, 3500, 3500, 2000, 2000, 2000, 100]
  damping: [450, 450, 350, 350, 200, 200, 200, 10]
tool: {frame: hand, position: [0, 0, 0.1034]}
observations:
  - {term: tool_position_error, scale: 10}
  - {term: tool_position_error, scale: 50, clip: 1}
  - {term: tool_rotation_error, scale: 3}
  - {term: tool_linear_velocity, scale: 5}
  - {term: joint_position_normalised, joints: [finger_joint1], lower: 0.02, upper: 0.04, clip: 1}
action:
  - kind: tool_increment
    joints: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
    axes: [x, y, z, rz]
    scale: [0.007, 0.007, 0.007, 0.035]
    clip: 1
  - {kind: joint_switch, joints: [finger_joint1], negative: 0, otherwise: 0.04}
