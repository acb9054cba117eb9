"""The ROS parts of the guard node: its switches, its parameters and its diagnostics."""
