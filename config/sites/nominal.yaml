# The training simulator: nothing differs from the model.
format: 1
