"""Tasks: what the robot does with its policy, when an attempt ends, and how it is reset."""
