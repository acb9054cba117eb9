# One forward controller for each of a joint's five command interfaces.
format: 1
robot:
  model: ../robots/cobot.urdf
  command:
    interface: impedance
    joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
    # This policy trained with the arm's weight cancelled, so the driver must do that.
    compensates_gravity: true
    topics:
      position: /position_controller/commands
      velocity: /velocity_controller/commands
      stiffness: /kp_controller/commands
      damping: /kd_controller/commands
      effort: /effort_controller/commands
policy: ../policies/insertion
limits: {velocity: 1.0}
