format: 1
robot: {model: robot.xml}
policy: bundle
record: {unit: test}
