"""The commands between two setpoints, for a driver that is faster than the policy."""

from dataclasses import replace

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.limits import Limited, SafetyLimits


class Glide(Limited):
    """Each lies between the last one `sent` and a target that the limits have passed."""

    def __init__(self, limits: SafetyLimits, start: JointTargets, now: float) -> None:
        self._limits = limits
        self.sent = start
        self.aim(start, now)

    def aim(self, target: JointTargets, now: float) -> None:
        self._origin, self._target, self._aimed_at = self.sent.position, target, now
        self._due = now
        self._advance(now)

    def repeat(self, now: float) -> JointTargets | None:
        """The next command, if one is due. A timer's call may come a little early."""
        step = self._limits.command_period
        if step >= self._limits.period or now < self._due - step / 4:
            return None
        self._advance(now)
        return self.sent

    def _advance(self, now: float) -> None:
        limits, target = self._limits, self._target
        self._due = max(self._due, now - limits.command_period / 4) + limits.command_period
        share = (now - self._aimed_at + limits.command_period) / limits.period
        self.sent = target
        if limits.interpolate and share < 1:
            position = self._origin + share * (target.position - self._origin)
            self.sent = replace(target, position=position)
