# A well calibrated cell: 0.6 mm of bias, about the size of the play.
format: 1
goal_bias: [0.00048, -0.00036, 0]
goal_noise: 0.0005
light: [0.6, 1.2]
delay: {command: 0.02, camera: 0.05}
