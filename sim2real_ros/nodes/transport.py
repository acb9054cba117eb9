"""Choosing the Fast DDS profile, before a process starts ROS."""

import os

import rclpy

from sim2real_ros.files.shipped import shipped

_OLD, _NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


def use_shipped_profile() -> None:
    """A profile of the user's own is left in place."""
    if not (os.environ.get(_OLD) or os.environ.get(_NEW)):
        # Kilted, which brought this class, renamed the variable and warns about the old one.
        renamed = hasattr(rclpy, "InitContextManager")
        os.environ[_NEW if renamed else _OLD] = str(shipped("fastdds.xml"))
