"""The load on an arm: its sag under gravity, and the force of a contact on its tool."""

import math
from copy import copy

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import WRENCH
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.contact_estimator import ContactEstimator
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.monitor import InputMonitor
from sim2real_ros.safety.wrench_sign import MIN_ADVANCE_M, WrenchSignTest

_CONTACT_N = 3.0  # a larger measured force is a contact
_CONTACT_SHARE = 0.5  # of `limits.force`; a larger estimated force is a contact
_MAX_SAG_RAD = 0.1  # a joint at rest further than this from its command is not merely sagging
_MAX_EFFORTLESS_RAD = 0.02  # no joint moves this far with no effort at all


@snapshot_state("load_monitor")
class LoadMonitor(HasLimits):
    """Tracks the sag and the contact that a stop must allow for.

    It tests the sign of a wrist sensor. With `limits.force` and no such sensor, it estimates the
    force and checks that limit.
    """

    sag: Vector  # rad, each joint's command less its position at rest
    fault: Fault | None = None  # of the wrist sensor's sign, or of the estimate after a tare
    _monitor: InputMonitor
    _estimator: ContactEstimator | None
    _sign_test: WrenchSignTest | None = None  # None once there is nothing to test
    _tare_position: Vector | None = None
    _has_efforts: bool = False  # whether the driver has ever reported one that is not zero

    def __init__(self, limits: SafetyLimits, model: RobotModel, monitor: InputMonitor) -> None:
        self.limits = limits
        self.sag = np.zeros_like(limits.lower)
        self._monitor = monitor
        self._estimator = None
        if WRENCH not in limits.sensors:
            if limits.force:
                self._estimator = ContactEstimator(model, limits.efforts_include_gravity)
        elif not (limits.wrench_sign_stated or limits.floating):
            # Nothing shows which way a joint that takes an effort is meant to move.
            self._sign_test = None if limits.servo.mode_masks["effort"].any() else WrenchSignTest()

    @property
    def _max_force(self) -> float:
        return self.limits.force or math.inf

    def update(self, joints: JointSample, now: float, command: Vector | None = None) -> None:
        """Add a sound joint state, and set `fault`. `command` (rad) is None unless enabled."""
        if self._sign_test:
            self._test_sign(self._sign_test, joints, command, now)
        if self._estimator is None:
            return
        effort = np.zeros_like(self.sag) if joints.effort is None else joints.effort
        # A derived velocity is the mean over the last period.
        lag = 0.0 if joints.derived is None else self.limits.period / 2
        self._estimator.update(joints, effort, now, lag)
        self._has_efforts |= bool(effort.any())
        if self._tare_position is not None:
            moved = 0.0 if self._has_efforts else abs(joints.position - self._tare_position).max()
            missing = fault_above(Reason.missing_effort, moved, _MAX_EFFORTLESS_RAD)
            self.fault = missing or self._estimate_fault(self._estimator)

    def start_fault(self) -> Fault | None:
        """Return the fault that would be present just after a `tare`. It changes nothing."""
        if self._estimator is None:
            return self.fault
        trial = copy(self._estimator)
        trial.tare(first=self._tare_position is None)
        return self._estimate_fault(trial)

    def tare(self, position: Vector) -> None:
        """Tare the estimated force, with the robot at these positions (rad)."""
        if self._estimator:
            self._estimator.tare(first=self._tare_position is None)
            self._tare_position, self.fault = position, None

    def measure_sag(self, lag: Vector, at_rest: bool, now: float) -> None:
        """Set `sag` from each joint's command less its position, at the end of a start."""
        lag = lag * self.limits.followed
        free = at_rest and self.contact_direction(now) is None and not self.limits.floating
        self.sag = lag * (free and np.abs(lag).max() < _MAX_SAG_RAD)

    def contact_direction(self, now: float) -> Vector | None:
        """Return the unit vector of the force on the tool, in its axes, if it is in contact.

        It is zero if the sensor's sign is in doubt, since a step along it might press harder.
        """
        force, threshold = self._monitor.force(now), _CONTACT_N
        if self._estimator:
            force, threshold = self._estimator.force(), _CONTACT_SHARE * self._max_force
        if force is None or not threshold < math.hypot(*force) < math.inf:
            return None
        direction = force / math.hypot(*force)
        test, joints = self._sign_test, self._monitor.joints.last
        if not (test and joints):
            return direction
        if test.verdict > 0:
            return -direction
        along = test.tool_advance(self._monitor.model, joints.position) @ direction
        return np.zeros(3) if along > MIN_ADVANCE_M else direction

    def _estimate_fault(self, estimator: ContactEstimator) -> Fault | None:
        if (ratio := estimator.unfit_ratio) is not None:
            return Fault(Reason.implausible_effort, where=f"{ratio:.0%} of the gravity torque")
        return fault_above(Reason.contact_force, math.hypot(*estimator.force()), self._max_force)

    def _test_sign(
        self, test: WrenchSignTest, joints: JointSample, command: Vector | None, now: float
    ) -> None:
        force = self._monitor.force(now)
        if force is None:
            return
        if command is not None:
            # A joint that takes a velocity is as stiff as one that is exactly at its target.
            command = np.where(self.limits.followed, command, joints.position)
        test.update(self._monitor.model, force, joints, command, now)
        self.fault = Fault(Reason.flipped_wrench) if test.verdict > 0 else None
        if test.verdict < 0:
            self._sign_test = None
