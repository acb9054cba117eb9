"""The runtime with the simulator: config:=DEPLOYMENT site:=SITE, both optional."""

from launch import LaunchDescription

from sim2real_ros.ros.launch.actions import launch_description


def generate_launch_description() -> LaunchDescription:
    """Build the description; `ros2 launch` calls this."""
    return launch_description(__file__, simulated=True)
