"""The values that are fitted, as one vector: delay, payload, then each key's for every joint."""

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.mujoco_servos import Servos
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.mujoco_physics import MujocoPhysics
from sim2real_ros.sim.site import PER_JOINT_KEYS, Conditions
from sim2real_ros.tools.identify.windows import MAX_DELAY_S

KEYS = ("delay", "payload", *PER_JOINT_KEYS)
_NOMINAL = dict.fromkeys(KEYS, 0.0) | {"motor_strength": 1.0}
_BOUNDS = dict.fromkeys(KEYS, (0.0, 1000.0)) | {
    "delay": (0.0, MAX_DELAY_S),
    "motor_strength": (0.2, 2.0),
    "backlash": (0.0, 0.1),
}
# Slopes are taken over this share of a typical gap. A walker's contacts make smaller steps so noisy
# that the fit crawls; an arm's misses are so small that it stalls on larger ones.
_ARM_STEP, _WALKER_STEP = 0.05, 0.4


class FitParameters:
    """`typical` is the size of a gap that matters, for each. `places` says where each key's are."""

    def __init__(self, loaded: LoadedDeployment, plant: MujocoPhysics) -> None:
        servo, self.joints = loaded.bundle.servo, loaded.model.joints
        self.floating = loaded.limits.floating
        self.step = _WALKER_STEP if self.floating else _ARM_STEP
        count = len(self.joints)
        self.keys = np.repeat(KEYS, [1, 1, *[count] * len(PER_JOINT_KEYS)])
        self.indices = {key: np.flatnonzero(self.keys == key) for key in KEYS}
        dofs = Servos(plant.model, loaded.model).dofs
        inertia = 1 / plant.model.dof_invweight0[dofs]
        # Of a motor with no stated limit: what its spring gives at 0.3 rad, or else 10 rad/s^2.
        guess = np.maximum(0.3 * servo.stiffness, 10 * inertia)
        limit = loaded.model.effort_limit
        torque = np.where(np.isfinite(limit), limit, guess)
        mass = float(plant.model.body_mass[plant.model.body_weldid > 0].sum())
        typical = {
            "delay": 0.02,
            "payload": 0.1 * mass,
            "joint_friction": 0.02 * torque,
            "joint_damping": np.maximum(0.2 * servo.damping, 0.002 * torque),
            "armature": 0.3 * inertia,
            "motor_strength": 0.2,
            "backlash": 0.005,
        }
        self.typical, self.nominal = self._expanded(typical), self._expanded(_NOMINAL)
        self.lower, self.upper = np.transpose([_BOUNDS[key] for key in self.keys])
        own = (plant.model.dof_frictionloss, plant.model.dof_damping, plant.model.dof_armature)
        stated = {key: x[dofs] for key, x in zip(PER_JOINT_KEYS, own, strict=False)}
        self._stated = self._expanded(dict.fromkeys(KEYS, 0.0) | stated | {"payload": mass})
        # (unknowns, keys): gives every joint its key's one value.
        self.sharing = (self.keys[:, None] == np.array(KEYS)).astype(float)

    def _expanded(self, values: dict[str, float] | dict[str, float | Vector]) -> Vector:
        return np.concatenate([np.broadcast_to(values[k], len(self.indices[k])) for k in KEYS])

    def heavier(self, values: Vector) -> Vector:
        """The change that adds 1 kg, and as large a share to every torque. A walker that is heavier
        and stronger so moves almost the same.
        """
        scaled = (values + self._stated) * ~np.isin(self.keys, ("delay", "backlash"))
        return scaled / scaled[self.indices["payload"]]

    def name(self, index: int) -> str:
        key = str(self.keys[index])
        own = self.indices[key]
        return f"{key}.{self.joints[index - own[0]]}" if key in PER_JOINT_KEYS else key

    def conditions(self, values: Vector) -> Conditions:
        """With all of the delay in the commands."""
        delay, payload, *rest = np.clip(values, self.lower, self.upper).tolist()
        rows = np.reshape(rest, (len(PER_JOINT_KEYS), -1)).tolist()
        keys = {
            key: dict(zip(self.joints, row, strict=True))
            for key, row in zip(PER_JOINT_KEYS, rows, strict=True)
        }
        return Conditions.model_validate({"delay": {"command": delay}, "payload": payload} | keys)
