"""Runs a recording through the runtimes again, with no ROS: the `replay` command."""
