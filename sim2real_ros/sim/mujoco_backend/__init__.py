"""The MuJoCo implementations of `Physics`. No other part of the simulator calls MuJoCo."""
