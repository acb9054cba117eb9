"""The runtime on a real robot: config:=DEPLOYMENT."""

from launch import LaunchDescription

from sim2real_ros.ros.launch.actions import launch_description


def generate_launch_description() -> LaunchDescription:
    """Build the description; `ros2 launch` calls this."""
    return launch_description(__file__, simulated=False)
