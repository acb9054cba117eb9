# The walk task, for a Go1. Copy this file beside your model and bundle: docs/quadruped.md.
format: 1
robot:
  model: robot.xml
  joint_states: /joint_states
  imu: /imu/data
  # Leave this out if nothing measures the base's velocity; it then comes from the legs.
  odometry: /odom
  command:
    interface: impedance
    topic: /legs/commands
    joints:
      [FR_hip_joint, FR_thigh_joint, FR_calf_joint, FL_hip_joint, FL_thigh_joint, FL_calf_joint,
       RR_hip_joint, RR_thigh_joint, RR_calf_joint, RL_hip_joint, RL_thigh_joint, RL_calf_joint]
policy: bundle
inputs: {velocity: /cmd_vel}
limits: {velocity: 30}
# For the simulator. A real robot walks only on /cmd_vel, unless inputs.scripted is true.
task: {kind: walk, velocity: [0.5, 0, 0], seconds: 20}
