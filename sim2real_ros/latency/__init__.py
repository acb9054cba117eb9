"""Measures the delays of commands and images, and predicts the robot's state past them."""
