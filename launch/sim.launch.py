"""The runtime with the simulated cell: config:=DEPLOYMENT site:=SITE, both optional."""

from launch import LaunchDescription

from sim2real_ros.ros.launch.actions import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description(simulated=True)
