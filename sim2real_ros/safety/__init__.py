"""The guard's checks, limits and stops. Nothing here reads a clock, a file or a ROS topic.

Units are SI. Joint vectors are (joints,), in the robot model's order; where a comment says rad,
a prismatic joint has m. `now` is always a monotonic time in s, which the caller supplies.
"""
