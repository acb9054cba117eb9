"""The robot's model, and the signals that every other part shares."""
