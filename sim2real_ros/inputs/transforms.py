"""Looks up in TF the frames of poses that the robot's model lacks. It needs no ROS.

This happens before a pose reaches the policy's runtime, which gets TF's answer with the pose.
Times are in s on the caller's clock, and stamps in ns.
"""

import bisect
import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.inputs.pose_inputs import SYNCHRONISE, UNKNOWN_AGE_SECONDS
from sim2real_ros.inputs.pose_sensor import FramePlacement, StampedPose
from sim2real_ros.inputs.sensor_kind import stamp_of, xyz_of, xyzw_of
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector, all_finite, is_unit_quaternion

TF_TOPIC = "/tf"
TF_STATIC_TOPIC = "/tf_static"
# A pose waits this long for the transforms of its moment.
_WAIT_SECONDS = 1.0
# The first poses wait longer, as the subscriptions are new. Fast DDS announces itself every 3 s.
_DISCOVERY_SECONDS = 4.0
_HISTORY_NS = 10_000_000_000
_MAX_SAMPLES = 10_000  # of one transform
_MAX_FRAMES = 1000
# A transform whose position (m) and quaternion have changed by less than this has stood still.
_STILL_CHANGE = 0.001
# A transform on /tf that has been silent for longer says nothing of the present.
_MAX_SILENCE_SECONDS = 2.0
# MuJoCo's name for the root of a fixed robot. It need not be where TF's frame of that name is.
_WORLD = "world"


class Transform(NamedTuple):
    """The pose of the frame `child` in `parent`: `xyz_xyzw` (7,) is in m, and a quaternion."""

    stamp: int
    parent: str
    child: str
    xyz_xyzw: Vector


def transforms_of(message: Any) -> list[Transform]:
    """Return the transforms of a tf2_msgs/TFMessage."""
    return [
        Transform(
            stamp_of(entry),
            entry.header.frame_id,
            entry.child_frame_id,
            np.r_[xyz_of(entry.transform.translation), xyzw_of(entry.transform.rotation)],
        )
        for entry in message.transforms
    ]


def placeable_frames(model: RobotModel) -> set[str]:
    """Return the model's frames whose poses follow from the policy's joints.

    That leaves out one that another joint moves, such as a camera on a head that turns, unless
    the deployment holds that joint still.
    """
    held = {*model.ignored_joints, *model.file.fixed_positions}
    return {frame for frame in model.frames if held.issuperset(model.ignored_joints_above([frame]))}


class TfResolver:
    """Holds each pose in a frame outside the model until TF leads from there to the model.

    Attributes:
        frames: The frames that need no TF.
        first_needed_at: When a pose first needed TF, if one has.
    """

    def __init__(self, model: RobotModel) -> None:
        self.frames = {"", *placeable_frames(model)}
        self.first_needed_at: float | None = None
        self._model = model
        self._links: dict[str, _Link] = {}  # by child frame
        self._waiting = defaultdict[str, deque[tuple[StampedPose, float]]](deque)

    @property
    def waiting_sensors(self) -> list[str]:
        """The sensors for which `take` may return a pose."""
        return [name for name, poses in self._waiting.items() if poses]

    def needs_tf(self, frame: str) -> bool:
        """Return whether the model alone cannot place a frame."""
        return frame.lstrip("/") not in self.frames

    def on_transforms(self, transforms: Iterable[Transform], static: bool, now: float) -> None:
        """Take a message of /tf or /tf_static. A transform that is not a pose is ignored."""
        for stamp, parent, child, values in transforms:
            parent, child = parent.lstrip("/"), child.lstrip("/")
            link = self._links.get(child)
            has_room = link or len(self._links) < _MAX_FRAMES
            if has_room and all_finite(values) and is_unit_quaternion(values[3:]):
                if link is None or (link.parent, link.static) != (parent, static):
                    link = self._links[child] = _Link(parent, child, static)
                link.add(stamp, values, now)

    def offer(self, name: str, pose: StampedPose, now: float) -> StampedPose | None:
        """Return a sensor's new pose if it can be placed. Otherwise keep it for `take`."""
        if self.needs_tf(pose.frame):
            if self.first_needed_at is None:
                self.first_needed_at = now
            try:
                pose = self._placed(pose, now)
            except InputError:
                deadline = max(now + _WAIT_SECONDS, self.first_needed_at + _DISCOVERY_SECONDS)
                self._waiting[name].append((pose, deadline))
                return None
        self._waiting.pop(name, None)
        return pose

    def take(self, name: str, now: float) -> StampedPose | None:
        """Return the newest waiting pose that can now be placed, if there is one.

        Raises:
            InputError: There is none, and a pose has waited in vain. That one is dropped.
        """
        waiting, newest, failure = self._waiting[name], None, None
        while waiting:
            pose, deadline = waiting[0]
            try:
                newest = self._placed(pose, now)
            except InputError as error:
                if now < deadline:
                    break
                failure = error
            waiting.popleft()
        if failure and not newest:
            raise failure
        return newest

    def _placed(self, pose: StampedPose, now: float) -> StampedPose:
        anchor, path = self._path_to_model(pose.frame.lstrip("/"))
        in_anchor = pin.SE3.Identity()
        for link, upwards in path:
            step = link.at(pose.stamp, now)
            in_anchor = (step if upwards else step.inverse()) * in_anchor
        static = all(link.static for link, _ in path)
        placement = FramePlacement(anchor, pin.SE3ToXYZQUAT(in_anchor).tolist(), static)
        return replace(pose, placement=placement)

    def _path_to_model(self, frame: str) -> tuple[str, list[tuple["_Link", bool]]]:
        """Return a frame of the model, and each link on the way, with whether it is followed up."""
        neighbours = defaultdict[str, list[tuple[str, _Link, bool]]](list)
        for link in self._links.values():
            neighbours[link.child].append((link.parent, link, True))
            neighbours[link.parent].append((link.child, link, False))
        paths: dict[str, list[tuple[_Link, bool]]] = {frame: []}
        reached = [frame]
        for here in reached:
            for there, link, upwards in neighbours[here]:
                if there not in paths:
                    paths[there] = [*paths[here], (link, upwards)]
                    reached.append(there)
        # The model takes "imu" for its root if it has no such link, which TF knows nothing of.
        anchors = [name for name in reached if name and name in self.frames and name != "imu"]
        if not anchors:
            raise self._unknown_frame(frame, reached, neighbours.keys() - {frame})

        def preference(name: str) -> tuple[int, bool]:
            return sum(not link.static for link, _ in paths[name]), name == _WORLD

        anchor = min(anchors, key=preference)
        return anchor, paths[anchor]

    def _unknown_frame(self, frame: str, reached: list[str], in_tf: Collection[str]) -> InputError:
        model = self._model
        known = [name for name in model.frames if name in self.frames]
        if frame in model.frames:
            joints = ", ".join(model.ignored_joints_above([frame]))
            return InputError(
                f"its frame '{frame}' is moved by {joints}, which the policy lacks, and TF does "
                "not place it. Run robot_state_publisher, or state fixed_at under robot.joints."
            )
        if len(reached) > 1:
            return InputError(
                f"TF joins its frame '{frame}' only to {', '.join(reached[1:])}. Publish a "
                f"transform to a frame of {model.path.name}: {', '.join(known)}."
            )
        return InputError(
            f"its frame '{frame}' is in neither {model.path.name} nor TF. Publish it on "
            f"{TF_STATIC_TOPIC}. {suggest(frame, dict.fromkeys([*known, *sorted(in_tf)]))}"
        )


class _Link:
    """The history of one transform of TF's tree."""

    def __init__(self, parent: str, child: str, static: bool) -> None:
        self.parent, self.child, self.static = parent, child, static
        self._stamps: list[int] = []
        self._values: list[Vector] = []
        self._rest: list[float] = []  # the values since it last moved
        self._moved_at = self._heard_at = -math.inf
        self._repeated = False

    def add(self, stamp: int, values: Vector, now: float) -> None:
        stamps, numbers = self._stamps, values.tolist()
        self._heard_at, self._repeated = now, bool(stamps)
        if not stamps:
            self._rest = numbers
        elif math.dist(numbers, self._rest) > _STILL_CHANGE:
            self._rest, self._moved_at = numbers, now
        if stamps and (self.static or stamp <= stamps[-1]):
            # It replaces those of its own stamp or later, as after a clock was set back.
            first = 0 if self.static else bisect.bisect_left(stamps, stamp)
            del stamps[first:], self._values[first:]
        stamps.append(stamp)
        self._values.append(values)
        while stamps[0] < stamp - _HISTORY_NS or len(stamps) > _MAX_SAMPLES:
            del stamps[0], self._values[0]

    def at(self, stamp: int, now: float) -> pin.SE3:
        """Return the child's pose in the parent at a stamp, or raise InputError."""
        stamps, values = self._stamps, self._values
        if stamp and stamps[0] <= stamp < stamps[-1]:
            after = bisect.bisect_right(stamps, stamp)
            share = (stamp - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
            return _interpolated(values[after - 1], values[after], share)
        if self.static or (stamp and stamp == stamps[-1]) or self._stands_still(now):
            return _interpolated(values[-1], values[-1], 0.0)
        if not stamp:
            cause = "may be moving, and the pose's stamp is zero"
        elif stamp > stamps[-1]:
            cause = f"ends {(stamp - stamps[-1]) / 1e9:.2f} s before the pose's stamp"
        else:
            cause = f"begins {(stamps[0] - stamp) / 1e9:.2f} s after the pose's stamp"
        raise InputError(f"'{self.child}' in '{self.parent}' on {TF_TOPIC} {cause}. {SYNCHRONISE}")

    def _stands_still(self, now: float) -> bool:
        alive = self._repeated and now - self._heard_at < _MAX_SILENCE_SECONDS
        return alive and self._heard_at - self._moved_at > UNKNOWN_AGE_SECONDS


def _interpolated(first: Vector, second: Vector, share: float) -> pin.SE3:
    """Move along the straight line between two poses (7,) and turn evenly, as tf2 does."""
    start, end = (pin.Quaternion(values[3:].copy()).normalized() for values in (first, second))
    return pin.SE3(start.slerp(share, end).matrix(), first[:3] + share * (second[:3] - first[:3]))
