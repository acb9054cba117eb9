# JointState both ways, as Isaac Sim and topic_based_ros2_control have it.
format: 1
robot:
  model: ../robots/cobot.urdf
  joint_states: /isaac_joint_states
  command:
    interface: joint_state
    topic: /isaac_joint_commands
    gains: {stiffness: [1200, 1200, 800, 300, 300, 100], damping: [60, 60, 40, 15, 15, 5]}
policy: ../policies/insertion
limits: {velocity: 1.0}
