# ros2_control's forward_command_controller, with a driver whose elbow differs from the model's.
format: 1
robot:
  model: ../robots/cobot.urdf
  joints:
    elbow: {name: joint_3, sign: -1, offset: 1.5708}
  command:
    interface: forward
    topic: /forward_position_controller/commands
    # velocity or effort, for a policy that gives those.
    field: position
    # The controller's own 'joints' parameter, in its order.
    joints: [shoulder_pan, shoulder_lift, joint_3, wrist_1, wrist_2, wrist_3]
    gains: {stiffness: [1200, 1200, 800, 300, 300, 100], damping: [60, 60, 40, 15, 15, 5]}
policy: ../policies/insertion
limits: {velocity: 1.0}
