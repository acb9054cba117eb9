"""The entry point of each ROS node, which connects clock-free logic to topics and timers."""
