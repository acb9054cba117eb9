"""Scenes: for each kind of task, the world around the robot, its ground truth and its trial."""
