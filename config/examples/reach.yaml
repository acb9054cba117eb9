# The reach task: the shipped arm goes to each goal in turn.
#   sim2real eval config/examples/reach.yaml --episodes 3
format: 1
robot:
  model: ../robots/cobot.urdf
policy: ../policies/insertion
inputs: {pose: /goal_pose}
task:
  kind: reach
  seconds: 3
  # x, y, z, qw, qx, qy, qz. Without them, goals are drawn from the ranges in the bundle.
  goals:
    - [0.52, 0.12, 0.07, 0, 1, 0, 0]
    - [0.49, 0.15, 0.08, 0, 1, 0, 0]
    - [0.50, 0.13, 0.06, 0, 1, 0, 0]
