# A Cartesian controller. Its end effector must be the tool that is named here.
format: 1
robot:
  model: ../robots/cobot.urdf
  tool: tool
  command:
    interface: pose
    topic: /cartesian_motion_controller/target_frame
    frame: base_link
    gains: {stiffness: [1200, 1200, 800, 300, 300, 100], damping: [60, 60, 40, 15, 15, 5]}
policy: ../policies/insertion
limits: {velocity: 1.0}
