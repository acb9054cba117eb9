"""Takes one fix out of the product, by patching it, to show that the campaign finds the fault."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

from scenarios import deployments
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.stops import StopTrajectory


@dataclass(frozen=True)
class Fix:
    """How a fix is taken out, and what the campaign must then find.

    Attributes:
        patches: The replacement for each name inside `sim2real_ros`.
        rules: One of these must be broken.
        needs: The robots, settings, habits and conditions that a scenario needs to show that.
        healthy: Whether it shows in healthy scenarios.
    """

    patches: dict
    rules: tuple[str, ...]
    needs: tuple[str, ...]
    healthy: bool = False

    def concerns(self, scenario):
        steps = (step[0] for step in scenario.script)
        return {scenario.robot, *scenario.settings, *scenario.habits, *steps} >= set(self.needs)


def _nothing(*arguments, **keywords):
    return None


def _always_send(stop, measured, now, exiting=False, lets_go=False):
    return stop.sample(now)[0]


def _in_one_step(limits, model, last, end):
    return StopTrajectory(JointTargets(None, last), end)


FIXES = {
    # A robot that comes back.
    "old_stop_target": Fix(
        {"safety.running_stop.RunningStop.command": _always_send},
        ("far_command",),
        ("moved_by_hand",),
    ),
    # Bad feedback.
    "stop_step": Fix({"safety.stops.retreat": _in_one_step}, ("large_step",), ("stuck_encoder",)),
    "late_joint_states": Fix(
        {"safety.feedback_monitors.LatenessMonitor.check": _nothing},
        ("late_fault_for_queueing", "large_step", "far_command"),
        ("queueing",),
    ),
    # Conventions.
    "wrapped_joints": Fix(
        {"config.driver_joints.endless_joints": lambda *arguments: {}},
        ("unasked_motion",),
        ("other_turn", "arm"),
    ),
    "efforts_in_amperes": Fix(
        {"safety.contact_estimator.ContactEstimator.misfit": _nothing},
        ("late_fault_for_force",),
        ("amperes", "force", "pushed"),
    ),
    "zero_velocities": Fix(
        {"robot.velocities.VelocitySource.correct": _nothing},
        ("unasked_motion", "false_stop"),
        ("zero_velocities", "effort_arm"),
        healthy=True,
    ),
    "wrench_frame": Fix(
        {"robot.sensor_frames.rotation_to_tool": lambda *arguments: np.eye(3)},
        ("false_stop", "presses_deeper"),
        ("wrench_in_base", "wall"),
        healthy=True,
    ),
    "wrench_sign": Fix(
        {"safety.wrench_sign.WrenchSignTest.update": _nothing},
        ("late_fault_for_flipped_wrench",),
        ("flipped_wrench", "wall"),
    ),
    "imu_frame": Fix(
        {"safety.sensor_monitors.imu_link": lambda model, frame: model.imu},
        ("false_refusal",),
        ("flipped_imu",),
        healthy=True,
    ),
    "missing_gyro": Fix(
        {"robot.signals.Imu.has_gyro": property(lambda imu: True, _nothing)},
        ("enabled_without_gyro",),
        ("no_gyro",),
    ),
    "unnamed_joints": Fix(
        {"config.driver_joints.fixed_joints": lambda *arguments: {}},
        ("outside_workspace",),
        ("rail",),
    ),
}


@contextmanager
def without(name):
    """Run the product without the named fix, or as it is for None."""
    with ExitStack() as stack:
        for target, replacement in FIXES[name].patches.items() if name else ():
            stack.enter_context(patch(f"sim2real_ros.{target}", replacement))
            # Only a patch of the loader changes what it has loaded.
            if target.startswith("config."):
                deployments.load.cache_clear()
                stack.callback(deployments.load.cache_clear)
        yield
