format: 1
robot: {model: robot.urdf}
policy: bundle
latency: {delay: 0.04}
record: {before: 0.0, after: 0.5, unit: test}
