format: 1
robot: {model: robot.xml, imu: /imu, odometry: /odom}
policy: bundle
inputs: {velocity: /cmd_vel}
limits: {velocity: 30.0}
task: {kind: walk}
record: {before: 0.0, after: 0.5, unit: test}
