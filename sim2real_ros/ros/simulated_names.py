"""The remapping that keeps a simulated robot's topics apart from those of any real robot."""

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.ros.names import simulated_name


def simulator_sends_goals(deployment: Deployment) -> bool:
    """Return whether `inputs.pose` comes from the simulator: for a task, or from its scene."""
    return bool(deployment.task or (deployment.scene and "pose" in deployment.scene.sensors))


def simulated_robot_names(deployment: Deployment) -> list[str]:
    """List the topics and services that command the robot, or on which the simulator speaks.

    The operator's velocity commands and switches are not among them. Goals are, if the simulator
    publishes some, since a real robot must not follow those.
    """
    inputs, task = deployment.inputs, deployment.episodic_task
    public = {inputs.velocity, inputs.deadman, *inputs.estop}
    if not simulator_sends_goals(deployment):
        public.add(inputs.pose)
    reset = [task.reset.service] if task and task.reset and task.reset.service else []
    return [name for name in (*deployment.topics, *reset) if name not in public]


def remap_arguments(names: list[str]) -> list[str]:
    """Return the ROS arguments that remap these names. Put them first: the first rule wins."""
    rules = [word for name in names for word in ("-r", f"{name}:={simulated_name(name)}")]
    return ["--ros-args", *rules, "--"]
