"""The correction that is learned on the robot."""
