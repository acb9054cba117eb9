format: 1
observations:
- {term: base_velocity}
- {term: gyro}
- {term: projected_gravity}
- {term: velocity_command}
- {term: gait_clock, period: 0.8}
rate: 50.0
joints: [FL_thigh_joint, FL_calf_joint, FR_thigh_joint, FR_calf_joint, RL_thigh_joint,
  RL_calf_joint, RR_thigh_joint, RR_calf_joint]
default_position: [0.5, -1.0, 0.5, -1.0, 0.5, -1.0, 0.5, -1.0]
gains: {stiffness: 40.0, damping: 1.0, gravity_compensation: false}
action:
- {kind: joint_position, scale: 0.9}
sha256: {policy.onnx: 2d7d104446b5b2cf922a643aeaf0b0f5580e67ce49ed1138b98a049fd941c772}
robot: null
