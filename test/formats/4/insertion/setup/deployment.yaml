format: 1
robot:
  model: robot.urdf
  joint_states: /joint_states
  wrench: /wrist/wrench
  command:
  - interface: joint_state
    topic: /joint_command
    gains:
      stiffness: [1200.0, 1200.0, 800.0, 300.0, 300.0, 100.0]
      damping: [60.0, 60.0, 40.0, 15.0, 15.0, 5.0]
policy: bundle
inputs: {pose: /part_pose}
autostart: false
limits:
  velocity: 1.0
  workspace:
    lower: [0.4, 0.02, 0.035]
    upper: [0.62, 0.25, 0.25]
  tool_speed: 0.25
  force: 40.0
latency: {delay: auto}
residual: {learner: rlpd, tracking: true}
task: {kind: insertion, seconds: 6.0, peg_width: 0.008, play: 0.0005, depth: 0.015}
record: {before: 0.0, after: 0.5, unit: test}
