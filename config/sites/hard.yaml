# A poorly calibrated cell: 1.8 mm of bias, more than three times the play.
format: 1
goal_bias: [0.0015, -0.001, 0]
goal_noise: 0.0015
light: [0.6, 1.2]
delay: {command: 0.02, camera: 0.05}
