"""Places each pose in the robot's root frame as of its own moment, and tells when it was seen.

A pose's stamp is compared with those of the joint states, so that no clock of this process counts.
"""

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.joint_history import HISTORY_SECONDS, JointHistory
from sim2real_ros.inputs.pose_sensor import PoseSensor
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import transformed
from sim2real_ros.robot.signals import Goal, JointSample, Vector

# A stamp that is older than this, or further ahead than the next, is taken to be of another clock.
_MAX_AGE_SECONDS = 10.0
_MAX_LEAD_SECONDS = 0.25
# A pose with no usable stamp is assumed to have been seen at most this long before it arrived.
UNKNOWN_AGE_SECONDS = 1.0
# A stream's pose must be from this long after a reset. The margin covers the joint states' own
# delay, a small offset between the clocks, and perception that stamps a pose as it sends it.
_STREAM_MARGIN_SECONDS = 0.25
# Goals are a stream if one arrived unasked within this time before a reset's end, or since.
_STREAM_GAP_SECONDS = 2.0
_ROUNDING_SECONDS = 1e-6
# Joints that have stayed within this range have not moved a frame.
_STILL_RAD = 0.005
_MAX_OBJECT_DISTANCE_M = 20.0  # from a base that does not move
SYNCHRONISE = "Stamp each pose with its image's time, on the clock of the joint states."


@snapshot_state("pose_timing")
class PoseTiming(NamedTuple):
    """When a sensor's newest pose was seen.

    Attributes:
        stamp: From its header, in ns.
        position: As it was sent. With `stamp`, it identifies a pose that is sent again.
        seen_at: In s on the runtime's clock. Its arrival, if it is not `stamped`.
        stamped: Whether its stamp is of the joint states' clock.
    """

    stamp: int
    position: Vector
    seen_at: float
    stamped: bool

    @property
    def surely_after(self) -> float:
        """A time (s) before which a stream's pose cannot have been seen."""
        return self.seen_at - (_STREAM_MARGIN_SECONDS if self.stamped else UNKNOWN_AGE_SECONDS)


@snapshot_state("pose_inputs")
class PoseInputs:
    """Takes the poses of `inputs.pose` and of every pose sensor. Times are in s.

    `mobile` is whether the robot's base moves in the world.

    Attributes:
        kinds: The kind of each of those sensors, by name.
        joints: The recent joint states. The owner adds them.
        problems: For each sensor whose newest pose was not used, the reason.
    """

    joints: JointHistory
    problems: dict[str, str]
    _timings: dict[str, PoseTiming]
    _unasked_goal_at: float = -math.inf

    def __init__(self, sensors: Mapping[str, SensorKind], model: RobotModel, mobile: bool) -> None:
        self.kinds = {name: kind for name, kind in sensors.items() if isinstance(kind, PoseSensor)}
        self._model = model
        self._mobile = mobile
        self.joints = JointHistory()
        self.problems = {}
        self._timings = {}

    def place(self, name: str, pose: Goal, stamp: int, now: float, frames: RobotModel) -> Goal:
        """Return a pose in the root frame, or raise InputError. `stamp` is its header's, in ns.

        `frames` is the live policy's model, whose bundle may add frames that are fixed to the base.
        """
        kind = self.kinds[name]
        timing = self._time(name, pose, stamp, now)
        if (age := now - timing.seen_at) > kind.timeout:
            key = "inputs.pose_timeout" if name == GOAL else f"sensors.{name}.timeout"
            raise InputError(
                f"by its stamp it is {age:.2f} s old, and {key} is {kind.timeout:g}. "
                f"Raise that if perception is so slow. {SYNCHRONISE}"
            )
        if placement := getattr(pose, "placement", None):
            if self._mobile and not (placement.static or kind.periodic):
                raise InputError(
                    f"the base moves in its frame '{pose.frame}'. Publish it continuously and set "
                    "inputs.track_pose, or give it in a frame of the robot."
                )
            pose = transformed(
                pin.XYZQUATToSE3(np.array(placement.xyz_xyzw)), pose, placement.parent
            )
        pose = Goal(pose.position, pose.quaternion_xyzw, pose.frame.lstrip("/"))
        if pose.frame and frames.parent_joint(pose.frame)[0]:
            pose = transformed(self._moving_frame(pose.frame, timing, now), pose, frames.root)
        pose = frames.to_root_frame(pose)
        distance = math.hypot(*pose.position.tolist())
        if name != GOAL and not self._mobile and distance > _MAX_OBJECT_DISTANCE_M:
            raise InputError(f"it is {distance:.0f} m from the robot. Give it in metres.")
        self._timings[name] = timing
        return pose

    def admits_goal(self, reset_ended_at: float | None, now: float) -> bool:
        """Return whether the goal just placed is from after the reset that an attempt follows.

        `reset_ended_at` is None unless a task waits to begin an attempt. Any goal then passes.
        """
        if reset_ended_at is None:
            self._unasked_goal_at = now
            return True
        timing = self._timings[GOAL]
        streams = self._unasked_goal_at > reset_ended_at - _STREAM_GAP_SECONDS
        seen_at = timing.surely_after if streams or self.kinds[GOAL].periodic else timing.seen_at
        if seen_at >= reset_ended_at - _ROUNDING_SECONDS:
            return True
        self._unasked_goal_at = now
        self.problems[GOAL] = (
            f"it may be from before the reset. It is {now - timing.seen_at:.2f} s old by its stamp."
            f" {SYNCHRONISE}"
        )
        return False

    def seen_after(self, names: Container[str]) -> float:
        """Return a time after which the newest pose of each of these sensors was surely seen."""
        timings = self._timings
        times = (timings[name].surely_after for name in timings if name in names and name != GOAL)
        return min(times, default=math.inf)

    def _time(self, name: str, pose: Goal, stamp: int, now: float) -> PoseTiming:
        last = self._timings.get(name)
        if last and stamp and stamp == last.stamp and (pose.position == last.position).all():
            return last
        seen_at = self.joints.time_of(stamp)
        if seen_at is not None and -_MAX_LEAD_SECONDS <= now - seen_at <= _MAX_AGE_SECONDS:
            return PoseTiming(stamp, pose.position, min(seen_at, now), True)
        return PoseTiming(stamp, pose.position, now, False)

    def _moving_frame(self, frame: str, timing: PoseTiming, now: float) -> pin.SE3:
        """Return the pose in the root frame that a frame of the model had when a pose was seen."""
        position = self.joints.position_at(timing.stamp) if timing.stamped else None
        if position is None:
            position = self._still_position(frame, timing, now)
        return self._model.motion(frame, JointSample(0, position, 0 * position))[0]

    def _still_position(self, frame: str, timing: PoseTiming, now: float) -> Vector:
        """Return the joint positions if the frame has stood still, so that no moment is needed."""
        recent = self.joints.positions_since(now - UNKNOWN_AGE_SECONDS)
        if now - timing.seen_at > UNKNOWN_AGE_SECONDS or not len(recent):
            raise InputError(
                f"its frame '{frame}' moves with the joints, and the last {HISTORY_SECONDS:g} s "
                f"have no joint state from its moment. {SYNCHRONISE}"
            )
        moving = self._model.joints_moving(self._model.link(frame))
        if np.ptp(recent[:, moving], axis=0).max() > _STILL_RAD:
            stamp = "is not on the joint states' clock" if timing.stamp else "is zero"
            raise InputError(f"its frame '{frame}' is moving, and its stamp {stamp}. {SYNCHRONISE}")
        position: Vector = recent[-1]
        return position
