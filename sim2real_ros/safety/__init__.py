"""The guard's logic, free of clocks, files and ROS."""
