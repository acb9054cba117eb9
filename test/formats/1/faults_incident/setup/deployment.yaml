format: 1
robot:
  model: robot.urdf
  command:
  - interface: forward
    topic: /commands
    joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
policy: bundle
inputs:
  estop: [/estop]
  deadman: /deadman
limits:
  acceleration: 20.0
  workspace:
    lower: [-1.0, -1.0, 0.0]
    upper: [1.0, 1.0, 1.0]
  tool_speed: 0.8
  force: 60.0
stop: {keep_sending: true}
control: {rate: 100.0}
record: {before: 0.0, after: 0.5, unit: test}
