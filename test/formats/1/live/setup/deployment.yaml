format: 1
robot:
  model: robot.urdf
  command:
  - interface: impedance
    joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
policy: bundle
swap: {probation: 2.0, deadline: 0.5}
autostart: true
limits: {silence: 1.5}
latency: {delay: 0.01}
record: {before: 0.0, after: 1.0, unit: test}
