format: 1
robot: {model: robot.urdf}
policy: bundle
sensors:
  pad: {kind: sample.pressure, topic: /pad}
latency: {delay: 0.0}
task: {kind: sample.press, seconds: 2.0}
record: {before: 0.0, after: 0.5, unit: test}
