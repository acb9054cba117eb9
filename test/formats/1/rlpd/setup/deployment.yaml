format: 1
robot: {model: robot.urdf}
policy: bundle
residual: {learner: rlpd}
task: {success: /done, kind: episode, seconds: 0.6}
record: {before: 0.0, after: 0.5, unit: test}
