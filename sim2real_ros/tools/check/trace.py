"""Reads a trace from a training simulator. docs/checking.md describes its arrays."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.base_motion import BaseMotion, BaseMotionEstimator
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal, Imu, JointSample, Odometry, Vector, is_unit_quaternion
from sim2real_ros.tools.given_readings import given_reading

MAX_BYTES = 512 * MIB
_READ_ERRORS = (OSError, ValueError, EOFError, MemoryError, RuntimeError, BadZipFile, zlib.error)
_NUMERIC_KINDS = "fiub"


@dataclass(frozen=True)
class Trace:
    """The arrays of an .npz file: a policy's sensors, observations and actions, a row a step.

    A method raises InputError, naming the file, if an array that it reads is missing or malformed.
    """

    path: Path
    arrays: dict[str, Any]

    @property
    def steps(self) -> int:
        """The number of steps."""
        return len(np.atleast_1d(self._array("obs")))

    def first_steps(self, count: int) -> "Trace":
        """Return the trace cut to at most that many steps."""
        arrays = dict(self.arrays)
        for name, array in self.arrays.items():
            if array.shape[:1] == (self.steps,) and array.dtype.kind in _NUMERIC_KINDS:
                arrays[name] = array[:count]
        return Trace(self.path, arrays)

    def rows(self, name: str, size: int | None = None) -> Vector:
        """Return an array as finite floats, (steps, size), whatever batch axes it has."""
        array = np.atleast_1d(self._array(name))
        fits = len(array) == self.steps and (size is None or array.size == self.steps * size)
        if not (fits and array.size and array.dtype.kind in _NUMERIC_KINDS):
            raise InputError(
                f"{self.path}: '{name}' is {array.dtype} {list(array.shape)}. "
                f"Give {self.steps or 'some'} rows of {size or 'as many'} numbers."
            )
        if not np.isfinite(array).all():
            raise InputError(f"{self.path}: '{name}' is not finite. Record the trace again.")
        return array.reshape(self.steps, -1).astype(float)

    def names(self, key: str) -> list[str]:
        """Return an array of names as text."""
        names = np.ravel(self._array(key)).tolist()
        return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in names]

    def by_joint(self, name: str, joints: list[str]) -> Vector:
        """Return an array whose columns follow `joint_names`, reordered as (steps, joints)."""
        recorded = self.names("joint_names")
        for joint in joints:
            if joint not in recorded:
                raise InputError(f"{self.path}: has no joint '{joint}'. {suggest(joint, recorded)}")
        return self.rows(name, len(recorded))[:, [recorded.index(joint) for joint in joints]]

    def observations(self, bundle: Bundle, model: RobotModel) -> list[RobotObservation]:
        """Rebuild each step's sensor readings. Those that the bundle needs must be in the trace."""
        layout = bundle.layout
        position = self.by_joint("q", layout.joints)
        velocity, effort = np.zeros_like(position), np.zeros_like(position)
        if layout.needs("joint_velocity") or "dq" in self.arrays:
            velocity = self.by_joint("dq", layout.joints)
        if layout.needs("joint_effort") or "effort" in self.arrays:
            effort = self.by_joint("effort", layout.joints)
        joints = list(map(JointSample, range(self.steps), position, velocity, effort))
        fields: dict[str, Any] = {"joints": joints}
        if layout.needs("imu") or "imu_quat_wxyz" in self.arrays:
            fields["base"] = self._base_motions(bundle, model, joints)
        command_size = self.rows("command").shape[1] if "command" in self.arrays else 0
        if layout.needs("velocity_command") or command_size == 3:
            fields["velocity_command"] = self.rows("command", 3)
        if layout.needs("goal") or command_size == 7:
            fields["goal"] = self._goals(bundle, model)
        if layout.needs("wrench"):
            fields["force"] = self.rows("force", 3)
        if layout.needs("camera"):
            fields["image"] = self._images()
        named = {x: self._readings(x, kind, model) for x, kind in layout.sensor_sources.items()}
        fields["sensors"] = [{x: named[x][step] for x in named} for step in range(self.steps)]
        return [RobotObservation(**{k: fields[k][i] for k in fields}) for i in range(self.steps)]

    def _base_motions(
        self, bundle: Bundle, model: RobotModel, joints: list[JointSample]
    ) -> list[BaseMotion]:
        layout = bundle.layout
        estimator = BaseMotionEstimator(model, bundle.servo.home, layout.period, from_legs=False)
        xyzw = np.roll(self.rows("imu_quat_wxyz", 4), -1, axis=1)
        if not all(map(is_unit_quaternion, xyzw)):
            problem = "'imu_quat_wxyz' is no unit quaternion"
            raise InputError(f"{self.path}: {problem}. Record it again.")
        is_read = layout.needs("base_velocity") or "base_lin_vel" in self.arrays
        linear = self.rows("base_lin_vel", 3) if is_read else np.zeros((self.steps, 3))
        imus = map(Imu, xyzw, self.rows("gyro", 3))
        odometries = (Odometry(velocity, model.imu) for velocity in linear)
        return list(map(estimator.estimate, joints, imus, odometries))

    def _goals(self, bundle: Bundle, model: RobotModel) -> list[Goal]:
        command = bundle.layout.commands.pose
        poses = self.rows("goal" if "goal" in self.arrays else "command", 7)
        frame = command.frame if command else ""
        goals = [Goal(pose[:3], np.roll(pose[3:], -1), frame) for pose in poses]
        try:
            return [model.to_root_frame(goal) for goal in goals]
        except InputError as error:
            raise InputError(f"{self.path}: a goal is refused, as {error}") from None

    def _readings(self, source: str, kind: type[SensorKind], model: RobotModel) -> list[Any]:
        """Return a named sensor's value at each step. Its own name may be a graph input's."""
        name = f"sensor_{source}"
        rows = np.atleast_1d(self._array(name))
        if len(rows) != self.steps:
            raise InputError(f"{self.path}: '{name}' has {len(rows)} rows. Give {self.steps}.")
        return [given_reading(f"{self.path}: a row of '{name}'", kind, row, model) for row in rows]

    def _images(self) -> Any:
        images = self._array("image")
        fits = images.ndim == 4 and images.shape[::3] == (self.steps, 3)
        if not (fits and images.size and images.dtype == np.uint8):
            expected = "uint8 [steps, rows, columns, 3], RGB"
            raise InputError(f"{self.path}: 'image' should be {expected}.")
        return images

    def _array(self, name: str) -> Any:
        if name not in self.arrays:
            raise InputError(f"{self.path}: lacks the array '{name}'. Record it too.")
        return self.arrays[name]


def load_trace(path: Path) -> Trace:
    """Read an .npz file of bounded size. Pickled objects are refused."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: passes the limit of {MAX_BYTES // MIB} MiB. Shorten it.")
        with np.load(path, allow_pickle=False) as stored:
            return Trace(path, {name: np.asarray(stored[name]) for name in stored.files})
    except _READ_ERRORS as error:
        raise InputError(
            f"{path}: not a readable .npz ({error}). Save plain arrays with numpy.savez; "
            "pickled objects are never loaded."
        ) from None
