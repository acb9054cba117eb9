"""The simulated conditions that are fitted (delay, payload, friction and so on), as one vector."""

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.mujoco_scene import robot_bodies
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics
from sim2real_ros.sim.site import PER_JOINT_KEYS, Conditions
from sim2real_ros.tools.identify.windows import MAX_DELAY_S

KEYS = ("delay", "payload", *PER_JOINT_KEYS)
_NOMINAL = dict.fromkeys(KEYS, 0.0) | {"motor_strength": 1.0}
_BOUNDS = dict.fromkeys(KEYS, (0.0, 1000.0)) | {
    "delay": (0.0, MAX_DELAY_S),
    "motor_strength": (0.2, 2.0),
    "backlash": (0.0, 0.1),
}
# Finite-difference steps, as fractions of `scale`. A walker's contacts make smaller steps so noisy
# that the fit crawls; an arm's residuals are so small that it stalls on larger steps.
_ARM_STEP = 0.05
_WALKER_STEP = 0.4


class FitParameters:
    """Describes the fitted vector: the delay, the payload, then each per-joint key for each joint.

    Attributes:
        keys: The site's key of each entry.
        indices: The entries of each key.
        nominal: The vector at which the simulator equals the model.
        lower: The least value of each entry that the fit may choose.
        upper: The greatest.
        step: The finite-difference step, as a fraction of `scale`.
        scale: The size of an error that matters, for each entry, in that entry's unit.
        key_scale: The median `scale` of each key.
        sharing: A matrix (entries, keys) that copies one value of each key to all its joints.
    """

    def __init__(self, loaded: LoadedDeployment, physics: MujocoPhysics) -> None:
        servo, model, dofs = loaded.bundle.servo, physics.model, physics.servos.dofs
        self.joints = loaded.model.joints
        self.floating = loaded.limits.floating
        self.step = _WALKER_STEP if self.floating else _ARM_STEP
        self.keys = np.repeat(KEYS, [1, 1, *[len(self.joints)] * len(PER_JOINT_KEYS)])
        self.indices = {key: np.flatnonzero(self.keys == key) for key in KEYS}
        self.sharing = (self.keys[:, None] == np.array(KEYS)).astype(float)
        self.nominal = self._to_vector(_NOMINAL)
        self.lower, self.upper = np.transpose([_BOUNDS[key] for key in self.keys])
        inertia = 1 / model.dof_invweight0[dofs]
        # For a motor with no stated limit: its spring's torque at 0.3 rad, or that for 10 rad/s^2.
        guess = np.maximum(0.3 * servo.stiffness, 10 * inertia)
        torque = np.where(np.isfinite(loaded.model.effort_limit), loaded.model.effort_limit, guess)
        mass = float(model.body_mass[robot_bodies(model, loaded.model)].sum())
        scales = {
            "delay": 0.02,
            "payload": 0.1 * mass,
            "joint_friction": 0.02 * torque,
            "joint_damping": np.maximum(0.2 * servo.damping, 0.002 * torque),
            "armature": 0.3 * inertia,
            "motor_strength": 0.2,
            "backlash": 0.005,
        }
        self.scale = self._to_vector(scales)
        self.key_scale = np.array([np.median(self.scale[self.indices[key]]) for key in KEYS])
        in_model = {
            "payload": mass,
            "joint_friction": model.dof_frictionloss[dofs],
            "joint_damping": model.dof_damping[dofs],
            "armature": model.dof_armature[dofs],
        }
        self._in_model = self._to_vector(dict.fromkeys(KEYS, 0.0) | in_model)

    def _to_vector(self, values: dict[str, float] | dict[str, float | Vector]) -> Vector:
        return np.concatenate([np.broadcast_to(values[k], len(self.indices[k])) for k in KEYS])

    def mass_scaling_direction(self, values: Vector) -> Vector:
        """Return the change of `values` that adds 1 kg, and scales every torque with the mass.

        A walker moves almost the same after this change, so the data barely determines it.
        """
        totals = (values + self._in_model) * ~np.isin(self.keys, ("delay", "backlash"))
        return totals / totals[self.indices["payload"]]

    def name(self, index: int) -> str:
        """Return an entry's name, such as "payload" or "backlash.elbow"."""
        key = str(self.keys[index])
        return (
            f"{key}.{self.joints[index - self.indices[key][0]]}" if key in PER_JOINT_KEYS else key
        )

    def conditions(self, values: Vector) -> Conditions:
        """Return the site's conditions for a vector, with all of the delay in the commands."""
        delay, payload, *rest = np.clip(values, self.lower, self.upper).tolist()
        rows = zip(PER_JOINT_KEYS, np.reshape(rest, (-1, len(self.joints))).tolist(), strict=True)
        keys = {key: dict(zip(self.joints, row, strict=True)) for key, row in rows}
        return Conditions.model_validate({"delay": {"command": delay}, "payload": payload} | keys)
