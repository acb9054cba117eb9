"""Working out which of a deployment's sensors, and which joint state fields, a policy needs."""

from pathlib import Path

import numpy as np

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs import built_in
from sim2real_ros.inputs.built_in import CAMERA, GOAL, IMU, ODOMETRY, VELOCITY, WRENCH
from sim2real_ros.inputs.observation import RequiredInputs
from sim2real_ros.inputs.pose_sensor import PoseSensor
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.layout import Layout
from sim2real_ros.robot.model import RobotModel

_DEFAULT_IMU_TOPIC = "/imu/data"


def find_required_inputs(
    path: Path, deployment: Deployment, bundle: Bundle, model: RobotModel, floating: bool
) -> RequiredInputs:
    """Return what `bundle` and the task need, with joint masks in the order of `model.joints`.

    Raises:
        InputError: The deployment at `path` lacks a sensor that they need.
    """
    layout = bundle.layout
    task_sensors = deployment.task.required_sensors if deployment.task else ()
    sources = _required_sources(path, deployment, layout, task_sensors, floating)
    velocity = layout.joints_needing("joint_velocity") | bundle.servo.mode_masks["effort"]
    if layout.needs("base_velocity") and ODOMETRY not in sources:
        velocity[:] = True
    order = [layout.joints.index(name) for name in model.joints]
    fields = {"velocity": velocity[order], "effort": layout.joints_needing("joint_effort")[order]}
    if deployment.limits.force and WRENCH not in sources and len(model.tool_candidates) == 1:
        # The contact force is then estimated from the arm's velocities and efforts.
        arm = model.joints_moving(model.tool)
        fields = {field: np.logical_or(joints, arm) for field, joints in fields.items()}
    image = layout.needs("camera") or CAMERA in task_sensors
    return RequiredInputs(sources, fields, image, layout.needs("base_velocity"))


def available_sources(deployment: Deployment, floating: bool) -> dict[str, str]:
    """Return the topic of every sensor that the deployment has, apart from the joint states."""
    robot, inputs = deployment.robot, deployment.inputs
    topics = {
        WRENCH: robot.wrench,
        IMU: robot.imu or (_DEFAULT_IMU_TOPIC if floating else None),
        ODOMETRY: robot.odometry,
        CAMERA: robot.camera,
        GOAL: inputs.pose,
        VELOCITY: inputs.velocity,
        **{name: sensor.topic for name, sensor in deployment.sensors.items()},
    }
    return {name: topic for name, topic in topics.items() if topic}


def sensor_kinds(deployment: Deployment) -> dict[str, SensorKind]:
    """Return the kind of every sensor by name, set to the driver's stated conventions."""
    robot = deployment.robot
    wrench = built_in.WrenchSensor(frame=robot.wrench_frame or "", sign=robot.wrench_sign or 1)
    imu = built_in.ImuSensor(mounted=robot.imu_mount is not None)
    kinds = built_in.BUILT_IN_SENSORS | {WRENCH: wrench, IMU: imu}
    if deployment.inputs.track_pose:
        kinds[GOAL] = PoseSensor(timeout=deployment.inputs.pose_timeout)
    return kinds | deployment.sensors


def _required_sources(
    path: Path, deployment: Deployment, layout: Layout, of_task: tuple[str, ...], floating: bool
) -> dict[str, str]:
    available = available_sources(deployment, floating)
    for name in ("camera", "wrench"):
        if layout.needs(name) and name not in available:
            raise InputError(f"{path}: the policy observes a {name}. Add robot.{name}.")
    layout.require_sensors(deployment.sensors, path)
    for name in (name for name in of_task if name not in available):
        raise InputError(f"{path}: the task reads the sensor '{name}', which is absent. Add it.")
    imu = IMU in available and (floating or layout.needs("imu"))
    # A gait clock that pauses while the robot stands must know the velocity command.
    clock_pauses = any(getattr(term, "standing", "run") != "run" for term in layout.terms)
    predicts_base = floating and deployment.latency.stated_delay != 0
    needed = {
        WRENCH: True,
        IMU: imu,
        ODOMETRY: imu and (layout.needs("base_velocity") or predicts_base),
        CAMERA: layout.needs("camera")
        or (deployment.residual and deployment.residual.task_learner),
        GOAL: layout.needs("goal"),
        VELOCITY: layout.needs("velocity_command") or clock_pauses,
    }
    named = {*layout.sensor_sources, *of_task}
    return {name: topic for name, topic in available.items() if needed.get(name) or name in named}
