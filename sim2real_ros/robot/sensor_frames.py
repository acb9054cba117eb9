"""Which of the model's links a sensor's message is in, from the frame that its header names."""

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

# What a driver calls its IMU unless it is told otherwise (REP 145). That says nothing of its place.
_DEFAULT_IMU_FRAME = "imu_link"
# Universal Robots' driver calls the controller's own estimate of `tool0` "tool0_controller".
_CONTROLLER_SUFFIX = "_controller"


def imu_link(model: RobotModel, frame: str) -> str | None:
    """Return the link of an IMU's frame, or None if the model lacks it."""
    name = frame.lstrip("/")
    if name in ("", model.imu):
        return model.imu
    return _find_link(model, name) or (model.imu if name == _DEFAULT_IMU_FRAME else None)


def wrench_link(model: RobotModel, frame: str) -> str | None:
    """Return the link of a wrench's frame, or None if the model lacks it."""
    name = frame.lstrip("/")
    if name in ("", *model.tool_candidates[:1]):
        return model.tool_candidates[0]
    return _find_link(model, name) or _find_link(model, name.removesuffix(_CONTROLLER_SUFFIX))


def force_on_tool(
    model: RobotModel, force: Vector, frame: str, joints: JointSample | None
) -> Vector | None:
    """Turn a force (3,) from a wrench's frame into the tool's axes.

    It is None if the model lacks that frame, or if it is not the tool and `joints` is None.
    """
    link = wrench_link(model, frame)
    if link == model.tool_candidates[0]:
        return force
    return rotation_to_tool(model, link, joints) @ force if link and joints else None


def rotation_to_tool(model: RobotModel, link: str, joints: JointSample) -> Vector:
    """Return the (3, 3) rotation from a link's axes to the tool's."""
    (tool, _), (pose, _) = model.motions([model.tool, link], joints)
    rotation: Vector = tool.rotation.T @ pose.rotation
    return rotation


def _find_link(model: RobotModel, frame: str) -> str | None:
    return model.link(frame) if frame in model.frames else None
