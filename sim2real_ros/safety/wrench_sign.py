"""Tests the sign of a wrist sensor in the tool's first contacts, while the force is small."""

import math
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

MIN_ADVANCE_M = 1e-4  # less is the encoders' noise
_FREE_N = 2.0  # a smaller change of the force is no contact
_STAGE_N = 1.5  # each vote needs this much more force than the last
_STAGE_SECONDS = 0.015  # and this much time, so that one step of the force is one vote
_VOTES = 3  # this many in a row decide
_APPROACH_SECONDS = 0.3  # the time constant over which the way into a contact is remembered
_MIN_ALIGNMENT = 0.5  # the cosine between the force and the advance
_MAX_TRAVEL_M = 0.02  # a tool that gets this far is not blocked: the force is a weight or a pull
_MAX_TOOL_KG = 10.0  # a force that the inertia of such a tool explains decides nothing
_MAX_TURN_RAD = 0.02  # over this turn, the weight of such a tool changes by less than `_FREE_N`


@snapshot_state("contact_votes")
@dataclass
class _Contact:
    """One contact, from the moment in which the force began to change. Vectors are (3,)."""

    point: Vector  # m, of the tool at that moment
    velocity: Vector  # m/s in its axes, likewise
    impulse: Vector  # N s, since then
    votes: int = 0  # in a row; positive for a force that grew along the advance
    level: float = 0.0  # N, at the last vote
    voted_at: float = -math.inf
    verdict: int = 0  # the sign of `votes`, once they have decided

    def vote(self, force: Vector, advance: Vector, now: float) -> None:
        """Compare the force (N) with the advance (m), if the force has grown by another stage."""
        size = math.hypot(*force)
        if size > self.level + _STAGE_N and now - self.voted_at > _STAGE_SECONDS:
            self.level, self.voted_at = size, now
            along = float(advance @ force) / size
            clear = abs(along) > max(_MIN_ALIGNMENT * math.hypot(*advance), MIN_ADVANCE_M)
            vote = int(np.sign(along)) * clear
            self.votes = self.votes + vote if self.votes * vote > 0 else vote


@snapshot_state("wrench_sign_test")
class WrenchSignTest:
    """Compares the direction in which a contact force grows with that in which the arm presses.

    A contact pushes back against the arm's command, and displaces a compliant arm along itself.
    The "advance" is therefore the command's motion less half of the measured motion. Whether the
    arm is stiff, blocked or pushed aside, a force with the right sign opposes that advance.
    """

    _contact: _Contact | None = None
    _free_force: Vector | None = None  # (3,) N, before the contact
    _contact_size: float = 0.0  # N, of that force if it was taken in an earlier contact
    _free_rotation: Vector | None = None  # (3, 3), of the tool, before its present turn
    _free_advance: Vector | None = None  # rad, a running mean from before the contact
    _advance: Vector | None = None  # rad, from that mean to the last command
    _updated_at: float | None = None

    @property
    def verdict(self) -> int:
        """1 if the present contact has shown the sign to be wrong, -1 if right, and else 0."""
        return self._contact.verdict if self._contact else 0

    def update(
        self,
        model: RobotModel,
        force: Vector,
        joints: JointSample,
        command: Vector | None,
        now: float,
    ) -> None:
        """Add the force (N, tool axes) at a joint state, under a position command (rad).

        `command` is None while the guard does not move the arm. No vote is taken then.
        """
        seconds = 0.0 if self._updated_at is None else now - self._updated_at
        self._updated_at = now
        change = self._follow_contact(model, force, joints)
        if command is None:
            self._free_advance = None
            return
        advance = command - joints.position / 2
        if self._free_advance is None:
            self._free_advance = advance
        self._advance = advance - self._free_advance
        if (contact := self._contact) is None:
            gain = -math.expm1(-seconds / _APPROACH_SECONDS)
            self._free_advance = self._free_advance + gain * self._advance
            return
        jacobian = model.tool_jacobian(joints.position)[:3]
        # The end of a contact in which the baseline was taken would look like a pull.
        if math.hypot(*force) > self._contact_size:
            contact.vote(change, jacobian @ self._advance, now)
        contact.impulse = contact.impulse + change * seconds
        momentum = _MAX_TOOL_KG * math.dist(jacobian @ joints.velocity, contact.velocity)
        if abs(contact.votes) >= _VOTES and math.hypot(*contact.impulse) > momentum:
            contact.verdict = int(np.sign(contact.votes))

    def tool_advance(self, model: RobotModel, position: Vector) -> Vector:
        """Return the advance into the present contact, or the recent one: (3,), m, tool axes."""
        if self._advance is None:
            return np.zeros(3)
        return model.tool_jacobian(position)[:3] @ self._advance

    def _follow_contact(self, model: RobotModel, force: Vector, joints: JointSample) -> Vector:
        """Begin or end a contact, and return the force that it has added."""
        pose = model.tool_pose(joints.position)
        turn = math.inf
        if self._free_rotation is not None:
            turn = math.hypot(*pin.log3(pose.rotation.T @ self._free_rotation).tolist())
        if self._free_force is None or turn > _MAX_TURN_RAD:
            # The tool's weight turns in the sensor's axes, which looks like a growing force.
            self._free_force = self._end_contact(force)
            self._free_rotation = pose.rotation.copy()
        change = force - self._free_force
        if math.hypot(*change.tolist()) < _FREE_N:
            self._contact = None
            return change
        point = pose.translation.copy()
        if self._contact is None:
            velocity = model.tool_jacobian(joints.position)[:3] @ joints.velocity
            self._contact = _Contact(point, velocity, np.zeros(3))
        elif math.dist(point, self._contact.point) > _MAX_TRAVEL_M:
            self._free_force, self._free_advance = self._end_contact(force), None
        return change

    def _end_contact(self, force: Vector) -> Vector:
        """Stop judging any present contact, and return `force` (N) as the next baseline."""
        self._contact_size = math.hypot(*force) if self._contact else 0.0
        self._contact = None
        return force
