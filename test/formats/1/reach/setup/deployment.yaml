format: 1
robot: {model: robot.urdf}
policy: bundle
inputs: {pose: /goal_pose}
residual: {learner: tracking}
task:
  kind: reach
  seconds: 1.0
  goals:
  - [0.52, 0.12, 0.07, 0.0, 1.0, 0.0, 0.0]
  - [0.49, 0.15, 0.08, 0.0, 1.0, 0.0, 0.0]
record: {before: 0.0, after: 0.5, unit: test}
