format: 1
observations:
- {term: base_velocity}
- {term: gyro}
- {term: projected_gravity}
- {term: velocity_command}
rate: 50.0
joints: [FL_thigh_joint, FL_calf_joint, FR_thigh_joint, FR_calf_joint, RL_thigh_joint,
  RL_calf_joint, RR_thigh_joint, RR_calf_joint]
default_position: [0.5, -1.0, 0.5, -1.0, 0.5, -1.0, 0.5, -1.0]
gains: {stiffness: 40.0, damping: 1.0, gravity_compensation: false}
action:
- {kind: joint_position, scale: 1.0}
sha256: {policy.onnx: 52d835d7db501b88bde53cbf23a9c2a294115cd6e2787824458118bcaf6f58f1}
robot: ../robot.xml
