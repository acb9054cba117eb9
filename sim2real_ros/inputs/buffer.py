"""The newest reading of each sensor, and the observation that a tick makes of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import (
    BUILT_IN_SENSORS,
    CAMERA,
    GOAL,
    IMU,
    ODOMETRY,
    VELOCITY,
    WRENCH,
)
from sim2real_ros.inputs.image_sensor import CameraFrame
from sim2real_ros.inputs.observation import RequiredInputs, RobotObservation
from sim2real_ros.inputs.pose_inputs import PoseInputs
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.robot.base_motion import BaseMotionEstimator
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.sensor_frames import force_on_tool
from sim2real_ros.robot.signals import Goal, JointSample, Vector

_BLANK = RobotObservation(JointSample(0, np.zeros(0), np.zeros(0)))


@snapshot_state("input_buffer")
class InputBuffer:
    """Keeps the newest value of each sensor by name, and joins them into a tick's observation.

    The task keeps the goal. All times are in s on the caller's clock.

    Attributes:
        poses: Places and dates each pose.
        sources: The names of the sensors that the running policies need.
        enabled_at: When the guard was last enabled. The owner sets this and the next two.
        started_at: When the policy last took control.
        standing: While true, the velocity command is zero.
        follows_script: Whether the task's scripted velocity command applies. The owner sets it.
    """

    poses: PoseInputs
    sources: list[str]
    enabled_at: float
    started_at: float
    standing: bool
    follows_script: bool = False
    _latest: dict[str, Any]
    _received_at: dict[str, float]
    _keeps_image: bool
    _needs_base_velocity: bool
    _estimator: BaseMotionEstimator

    def __init__(
        self,
        sensors: Mapping[str, SensorKind],
        model: RobotModel,
        home: Vector,
        *,
        floating: bool,
        silence: float,
        velocity_timeout: float,
        scripted_velocity: tuple[Sequence[float], float] | None = None,
        wheeled: bool = False,
    ) -> None:
        """Create an empty buffer. Call `configure` before using it.

        Args:
            sensors: The kind of every sensor, built in or not, by name.
            model: The robot.
            home: Its default joint positions (rad), at which a legged robot stands on its feet.
            floating: Whether the base's velocity may be estimated from the legs.
            silence: The guard's timeout for joint states, in s.
            velocity_timeout: The age at which a velocity command becomes zero, in s.
            scripted_velocity: A task's velocity command, and for how many seconds after the
                policy's start it applies.
            wheeled: Whether wheels move the base.
        """
        self._sensors = sensors
        self._plugin_names = [name for name in sensors if name not in BUILT_IN_SENSORS]
        self._model = model
        self.poses = PoseInputs(sensors, model, mobile=floating or wheeled)
        self._velocity_timeout = velocity_timeout
        self._scripted_velocity = scripted_velocity
        timeouts = {name: kind.stale_after(silence) for name, kind in sensors.items()}
        self._timeouts = {name: age for name, age in timeouts.items() if age < math.inf}
        self._estimator = BaseMotionEstimator(model, home, math.inf, floating)
        self._latest = {WRENCH: np.zeros(3), VELOCITY: np.zeros(3)}
        # Only for the sensors whose age matters.
        self._received_at = dict.fromkeys([*self._timeouts, VELOCITY], -math.inf)
        self.enabled_at = self.started_at = math.inf
        self.sources = []
        self.standing = self._keeps_image = self._needs_base_velocity = False

    @property
    def force(self) -> Vector:
        """The newest finite force on the tool: (3,), N, in the tool's axes."""
        force: Vector = self._latest[WRENCH]
        return force

    def configure(
        self, required: Sequence[RequiredInputs], period: float, predicting: bool
    ) -> None:
        """Set what `observe` gathers. All running policies share one observation.

        Args:
            required: The inputs of each running policy.
            period: The time between calls of `observe`, in s.
            predicting: Whether a state predictor runs, which needs the base's velocity.
        """
        self.sources = sorted({name for inputs in required for name in inputs.sources})
        self._keeps_image = any(inputs.image for inputs in required)
        self._needs_base_velocity = predicting or any(inputs.base_velocity for inputs in required)
        self._estimator.period = period

    def store(self, name: str, reading: Any, now: float, joints: JointSample | None = None) -> None:
        """Keep a sensor's reading. Raises InputError if the sensor's kind refuses it.

        A bad reading of a sensor that the guard checks is only ignored here. `joints` is the
        newest joint state, by which a wrench in another frame is turned into the tool's axes.
        """
        try:
            value = self._sensors[name].accept(reading, self._model)
        except InputError:
            if name == VELOCITY:
                # The robot must not keep walking on the command before the refused one.
                self._latest[VELOCITY] = np.zeros(3)
            raise
        if name == WRENCH and value:
            value = force_on_tool(self._model, value.force, value.frame, joints)
        if value is None:
            return
        if name in self._received_at:
            self._received_at[name] = now
        if name != CAMERA or self._keeps_image:
            self._latest[name] = value
        else:
            # An image that no policy observes would only make snapshots large.
            self._latest.pop(CAMERA, None)

    def on_joint_state(self, joints: JointSample, now: float) -> None:
        """Note a joint state, if a pose may have to be placed or dated by it."""
        if not self.poses.kinds.keys().isdisjoint(self.sources):
            self.poses.joints.add(joints, now)

    def store_pose(
        self,
        name: str,
        reading: Goal,
        stamp: int,
        now: float,
        frames: RobotModel,
        on_goal: Callable[[Goal, float], None],
    ) -> None:
        """Keep a pose in the root frame, or raise InputError. Every pose enters through here.

        `stamp` and `frames` are as for `PoseInputs.place`. The pose of `inputs.pose` goes to
        `on_goal` with `now`, which may refuse it.
        """
        self.poses.problems.pop(name, None)
        try:
            pose = self.poses.place(name, reading, stamp, now, frames)
            if name == GOAL:
                on_goal(pose, now)
        except InputError as error:
            self.poses.problems[name] = str(error)
            raise
        if self._sensors[name].periodic:
            self.store(name, pose, now)

    @property
    def frames(self) -> dict[str, CameraFrame]:
        """The newest frame of each named camera."""
        return {name: x for name, x in self._latest.items() if isinstance(x, CameraFrame)}

    def restore_frames(self, originals: Mapping[str, CameraFrame | None]) -> None:
        """Give a snapshot's frames the pixels of their `originals`, and forget any with none."""
        for name, frame in self.frames.items():
            if original := originals.get(name):
                frame.take_pixels_from(original)
            else:
                del self._latest[name]

    def check_velocity(self, require: Callable[[Sequence[float]], None]) -> None:
        """Make the newest velocity command zero if `require` raises InputError, and raise that."""
        try:
            require(self._latest[VELOCITY].tolist())
        except InputError:
            self._latest[VELOCITY] = np.zeros(3)
            raise

    def missing(self, now: float, required: RequiredInputs) -> list[str]:
        """Return the names of the sensors that a policy observes and that are absent or stale."""
        return [
            name
            for name, timeout in self._timeouts.items()
            if (required.image if name == CAMERA else name in required.sources)
            and (name not in self._latest or now - self._received_at[name] > timeout)
        ]

    def describe_missing(self, now: float, required: RequiredInputs) -> str:
        """Name each `missing` sensor with its topic, and say why its last pose was refused."""
        problems = self.poses.problems
        return ", ".join(
            f"{name} on {required.sources[name]}"
            + (f", whose last pose was refused, as {problems[name]}" if name in problems else "")
            for name in self.missing(now, required)
        )

    def observe(self, joints: JointSample, now: float) -> RobotObservation:
        """Join a joint state with the newest inputs. Call it once a tick: it advances a filter."""
        latest = self._latest
        base = _BLANK.base
        if IMU in latest and IMU in self.sources:
            imu = latest[IMU]
            odometry = latest.get(ODOMETRY) if ODOMETRY in self.sources else None
            base = self._estimator.estimate(joints, imu, odometry, self._needs_base_velocity)
        image = latest[CAMERA].pixels if CAMERA in latest else _BLANK.image
        plugins = {name: latest[name] for name in self._plugin_names if name in latest}
        command = self._velocity_command(now)
        return RobotObservation(joints, base, command, _BLANK.goal, image, latest[WRENCH], plugins)

    def _velocity_command(self, now: float) -> Vector:
        """Return the fresh command, else the task's until anyone has sent one, else zero."""
        if self.standing:
            return _BLANK.velocity_command
        received_at = self._received_at[VELOCITY]
        if now - received_at <= self._velocity_timeout:
            command: Vector = self._latest[VELOCITY]
            return command
        overridden = received_at > self.enabled_at - self._velocity_timeout
        if self._scripted_velocity and self.follows_script and not overridden:
            velocity, seconds = self._scripted_velocity
            if 0 <= now - self.started_at < seconds:
                return np.array(velocity)
        return _BLANK.velocity_command
