# The shipped arm puts an 8 mm square peg into a hole with 0.5 mm of play a side.
format: 1
robot:
  model: robots/cobot.urdf
  joint_states: /joint_states
  camera: /wrist/image_raw
  wrench: /wrist/wrench
  command:
    interface: joint_state
    topic: /joint_command
    gains: {stiffness: [1200, 1200, 800, 300, 300, 100], damping: [60, 60, 40, 15, 15, 5]}
policy: policies/insertion
inputs: {pose: /part_pose}
autostart: false
limits:
  velocity: 1.0
  tool_speed: 0.25
  force: 40
  workspace: {lower: [0.4, 0.02, 0.035], upper: [0.62, 0.25, 0.25]}
latency: {delay: auto}
residual: {learner: hindsight}
task: {kind: insertion, seconds: 6, peg_width: 0.008, play: 0.0005, depth: 0.015}
