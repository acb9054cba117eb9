# ros2_control's joint_trajectory_controller.
format: 1
robot:
  model: ../robots/cobot.urdf
  command:
    interface: trajectory
    topic: /joint_trajectory_controller/joint_trajectory
    gains: {stiffness: [1200, 1200, 800, 300, 300, 100], damping: [60, 60, 40, 15, 15, 5]}
policy: ../policies/insertion
limits: {velocity: 1.0}
