# A cell for the pick: perception is 5 mm off and noisy, and the cube is heavy and slippery.
format: 1
goal_bias: [0.004, -0.003, 0]
goal_noise: 0.002
goal_yaw_noise: 0.05
sensor_noise: 1
light: [0.6, 1.2]
delay: {command: 0.02, camera: 0.05}
objects: {cube: {mass: 0.1, friction: 0.6}}
