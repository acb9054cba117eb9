"""Thin rclpy shells, and the graph that they form."""
