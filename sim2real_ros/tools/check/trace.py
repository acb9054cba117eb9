"""A trace from a training simulator. docs/checking.md describes its arrays."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.base_motion import BaseMotion, BaseMotionEstimator
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal, Imu, JointSample, Odometry, Vector, is_unit_quaternion

MAX_BYTES = 512 * MIB
_UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    MemoryError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Trace:
    path: Path
    arrays: dict[str, Any]

    @property
    def steps(self) -> int:
        return len(np.atleast_1d(self._array("obs")))

    def rows(self, name: str, size: int | None = None) -> Vector:
        """(steps, size), whatever batch axes the array has."""
        array = np.atleast_1d(self._array(name))
        wrong_size = size is not None and array.size != self.steps * size
        if (
            array.dtype.kind not in "fiub"
            or not array.size
            or len(array) != self.steps
            or wrong_size
        ):
            raise InputError(
                f"{self.path}: '{name}' is {array.dtype} {list(array.shape)}. "
                f"Give {self.steps or 'some'} rows of {size or 'as many'} numbers."
            )
        if not np.isfinite(array).all():
            raise InputError(f"{self.path}: '{name}' is not finite. Record the trace again.")
        return array.reshape(self.steps, -1).astype(float)

    def names(self, key: str) -> list[str]:
        listed = np.ravel(self._array(key)).tolist()
        return [
            name.decode(errors="replace") if isinstance(name, bytes) else str(name)
            for name in listed
        ]

    def by_joint(self, name: str, joints: list[str]) -> Vector:
        """An array whose columns follow `joint_names`, in the order of `joints`."""
        own = self.names("joint_names")
        for joint in (joint for joint in joints if joint not in own):
            raise InputError(f"{self.path}: has no joint '{joint}'. {suggest(joint, own)}")
        return self.rows(name, len(own))[:, [own.index(joint) for joint in joints]]

    def observations(self, bundle: Bundle, model: RobotModel) -> list[RobotObservation]:
        """What the policy's terms need must be there; the rest is used if it is."""
        layout, count = bundle.layout, self.steps

        def joint_rows(name: str, needed: bool) -> Vector:
            present = needed or name in self.arrays
            return (
                self.by_joint(name, layout.joints)
                if present
                else np.zeros((count, len(layout.joints)))
            )

        columns = [joint_rows("q", True), joint_rows("dq", layout.needs("joint_velocity"))]
        columns.append(joint_rows("effort", layout.needs("joint_effort")))
        joints = [JointSample(step, *row) for step, row in enumerate(zip(*columns, strict=True))]
        fields: dict[str, Any] = {"joints": joints}
        if layout.needs("imu") or "imu_quat_wxyz" in self.arrays:
            fields["base"] = self._bases(bundle, model, joints)
        width = self.rows("command").shape[1] if "command" in self.arrays else 0
        if layout.needs("velocity_command") or width == 3:
            fields["velocity_command"] = self.rows("command", 3)
        if layout.needs("goal") or width == 7:
            fields["goal"] = self._goals(bundle, model)
        if layout.needs("wrench"):
            fields["force"] = self.rows("force", 3)
        if layout.needs("camera"):
            fields["image"] = self._images()
        return [
            RobotObservation(**{key: each[step] for key, each in fields.items()})
            for step in range(count)
        ]

    def _bases(
        self, bundle: Bundle, model: RobotModel, joints: list[JointSample]
    ) -> list[BaseMotion]:
        estimator = BaseMotionEstimator(
            model, bundle.servo.home, bundle.layout.period, from_legs=False
        )
        turns = np.roll(self.rows("imu_quat_wxyz", 4), -1, axis=1)
        if not all(map(is_unit_quaternion, turns)):
            raise InputError(
                f"{self.path}: 'imu_quat_wxyz' is no unit quaternion. Record it again."
            )
        measured = bundle.layout.needs("base_velocity") or "base_lin_vel" in self.arrays
        linear = self.rows("base_lin_vel", 3) if measured else np.zeros((self.steps, 3))
        return [
            estimator.estimate(sample, Imu(turn, gyro), Odometry(velocity, model.imu))
            for sample, turn, gyro, velocity in zip(
                joints, turns, self.rows("gyro", 3), linear, strict=True
            )
        ]

    def _goals(self, bundle: Bundle, model: RobotModel) -> list[Goal]:
        trained = bundle.layout.commands.pose
        poses = self.rows("goal" if "goal" in self.arrays else "command", 7)
        frame = trained.frame if trained else ""
        try:
            return [
                model.to_root_frame(Goal(pose[:3], np.roll(pose[3:], -1), frame)) for pose in poses
            ]
        except InputError as error:
            raise InputError(f"{self.path}: a goal is refused, as {error}") from None

    def _images(self) -> Any:
        images = self._array("image")
        if (
            images.dtype != np.uint8
            or images.ndim != 4
            or images.shape[::3] != (self.steps, 3)
            or not images.size
        ):
            raise InputError(
                f"{self.path}: 'image' should be uint8 [steps, rows, columns, 3], RGB."
            )
        return images

    def _array(self, name: str) -> Any:
        if name not in self.arrays:
            raise InputError(f"{self.path}: lacks the array '{name}'. Record it too.")
        return self.arrays[name]


def load_trace(path: Path) -> Trace:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: passes the limit of {MAX_BYTES // MIB} MiB. Shorten it.")
        with np.load(path, allow_pickle=False) as stored:
            return Trace(path, {name: np.asarray(stored[name]) for name in stored.files})
    except _UNREADABLE as error:
        raise InputError(
            f"{path}: not a readable .npz ({error}). Save plain arrays with numpy.savez; "
            "pickled objects are never loaded."
        ) from None
