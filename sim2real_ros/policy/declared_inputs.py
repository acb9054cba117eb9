"""Keeps a plug-in's term from reading an input that its policy has not asked for.

Nothing subscribes to such an input or watches it, so the term would read zeros or stale values.
"""

from collections.abc import Mapping
from typing import Any, cast, get_args

import pinocchio as pin
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Requirement, Term
from sim2real_ros.robot.base_motion import BaseMotion

# For each part of an observation: the input that each of its attributes comes from.
_SENSES: dict[str, Requirement] = {
    "base": "imu",
    "velocity_command": "velocity_command",
    "goal": "goal",
    "image": "camera",
    "force": "wrench",
}
_JOINTS: dict[str, Requirement] = {
    "velocity": "joint_velocity",
    "reported_velocity": "joint_velocity",
    "effort": "joint_effort",
}
_BASE: dict[str, Requirement] = {"linear": "base_velocity", "twist": "base_velocity"}
_TWIST: dict[str, Requirement] = dict.fromkeys(
    ("linear", "angular", "vector", "np", "__array__", "__array_struct__"), "joint_velocity"
)


def declared_inputs(layout: Layout) -> frozenset[Requirement]:
    """Return the inputs that any term may read, since some term needs them for the whole robot."""
    return frozenset(
        need
        for need in get_args(Requirement)
        if (layout.joints_needing(need).all() if need in _JOINTS.values() else layout.needs(need))
    )


class CheckedSituation(Situation):
    """A situation that raises InputError when `term` reads an input that is not declared."""

    def __init__(self, whole: Situation, term: Term, declared: frozenset[Requirement]) -> None:
        self._whole, self._term = whole, term
        self._declared = declared.union(term.needs)
        joints, base = self._view(whole.senses.joints, _JOINTS), whole.senses.base
        senses = self._view(whole.senses, _SENSES, joints=joints, base=self._view(base, _BASE))
        super().__init__(
            senses, whole.past, whole.model, whole.default_position, whole.period, whole.outputs_now
        )

    @override
    def motion(self, frame: str | None) -> tuple[pin.SE3, pin.Motion]:
        pose, twist = self._whole.motion(frame)
        return pose, twist if "joint_velocity" in self._declared else self._view(twist, _TWIST)

    @override
    def base_at(self, frame: str) -> BaseMotion:
        self.require("imu")
        return cast(BaseMotion, self._view(self._whole.base_at(frame), _BASE))

    def require(self, need: Requirement) -> None:
        """Raise InputError unless that input is declared."""
        if need not in self._declared:
            raise InputError(
                f"it reads the input '{need}', which its `needs` leaves out, so it could get "
                f"zeros. Set needs = {(*self._term.needs, need)} in the class "
                f"{type(self._term).__name__}."
            )

    def _view(self, value: object, sources: Mapping[str, Requirement], **parts: object) -> Any:
        return _CheckedView(self, value, sources, parts)


class _CheckedView:
    """Gives an object's attributes, or the `parts` that replace them, if they are declared."""

    def __init__(
        self,
        situation: CheckedSituation,
        value: object,
        sources: Mapping[str, Requirement],
        parts: Mapping[str, object],
    ) -> None:
        self._situation, self._value, self._sources, self._parts = situation, value, sources, parts

    def __getattr__(self, name: str) -> Any:
        if name in self._sources:
            self._situation.require(self._sources[name])
        return self._parts[name] if name in self._parts else getattr(self._value, name)
