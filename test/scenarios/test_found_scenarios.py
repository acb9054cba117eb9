"""Scenarios in which the campaign found a fault of the product, made small."""

from dataclasses import replace

import pytest

from scenarios.scenario import Scenario
from scenarios.world import run

ENABLE = (("wait", 0.2), ("enable",))
START = (*ENABLE, ("wait_until_active",))

FOUND = {
    "a stop does not go back to a pose that was read late": Scenario(
        "arm",
        script=(*START, ("wait", 0.29), ("queueing", 9, 0, 0.3), ("wait", 0.81), ("stop",)),
    ),
    "a stop does not go back to a frozen joint state": Scenario(
        "impedance_arm",
        habits=("zero_velocities",),
        script=(*START, ("wait", 0.21), ("frozen_joint_states", 9), ("wait", 0.5)),
    ),
    "a stop after a noisy joint state froze makes no step": Scenario(
        "arm",
        "reach",
        settings=("acceleration",),
        habits=("noise", "zero_velocities", "no_efforts", "fast"),
        script=(*START, ("wait", 0.2), ("frozen_joint_states", 9), ("wait", 0.3)),
        seed=258,
    ),
    "a hold ends for an arm that is pushed away soon after a stop at speed": Scenario(
        "impedance_arm",
        "shuttle",
        script=(
            *(*START, ("wait", 0.68), ("halt",), ("wait", 0.5)),
            *(("moved_by_hand", 0.7, 2, -0.47), ("wait", 0.3)),
        ),
    ),
    "a hold does not retreat far behind an arm that coasts on": Scenario(
        "impedance_arm",
        "dash",
        settings=("force", "wrench"),
        habits=("no_velocities", "two_publishers", "republished"),
        script=(*START, ("wait", 0.08), ("pushed", 9, 0, -120)),
        seed=4039,
    ),
    "a leg that is moved slowly under an inactive controller gets no old target": Scenario(
        "quadruped",
        script=(
            *ENABLE,
            ("controller_inactive", 0.8),
            ("moved_by_hand", 0.7, 1, 0.66),
            ("wait", 1),
        ),
    ),
    "a leg that comes back on the other side of its target gets no old target": Scenario(
        "biped",
        habits=("unmanaged",),
        script=(
            *(*ENABLE, ("wait", 0.04), ("stop",), ("wait", 0.6)),
            *(("driver_down", 0.71), ("moved_by_hand", 0.61, 3, 0.55), ("wait", 0.8)),
        ),
    ),
    "a soft leg that was lifted toward its target is not let sink again": Scenario(
        "soft_quadruped",
        script=(
            *(*START, ("halt",), ("wait", 0.4)),
            *(("controller_inactive", 0.57), ("moved_by_hand", 0.47, 7, 0.86), ("wait", 0.6)),
        ),
    ),
    "a stuck encoder is found although its error stays small": Scenario(
        "impedance_arm", script=(*START, ("wait", 0.25), ("stuck_encoder", 9, 1), ("wait", 1.7))
    ),
    "a wheel's stuck encoder is found": Scenario(
        "wheels", "reach", script=(*START, ("stuck_encoder", 9, 0), ("wait", 1.2))
    ),
    "a noisy encoder that sticks is found on a joint that takes efforts": Scenario(
        "effort_arm",
        habits=("noise",),
        script=(*START, ("wait", 0.31), ("stuck_encoder", 9, 2), ("wait", 0.8)),
    ),
    "a slipped encoder is found on an endless wrist that takes efforts": Scenario(
        "heavy_effort_arm", script=(*ENABLE, ("slipped_encoder", 9, 3, 1.4), ("wait", 0.3))
    ),
    "a command's step between two noisy joint states is no jump": Scenario(
        "hand",
        habits=("noise", "republished", "jitter", "mirror"),
        script=(*START, ("wait", 1.3)),
        healthy=True,
        seed=253,
    ),
    "velocities derived from a coarse encoder are no contact": Scenario(
        "gripper_arm",
        "shuttle",
        settings=("force",),
        habits=("coarse", "no_velocities", "republished", "late"),
        script=(*START, ("wait", 0.8)),
        healthy=True,
        seed=187,
    ),
    "an arm that takes efforts is not dropped when its driver is back": Scenario(
        "heavy_effort_arm", "still", script=(*START, ("driver_down", 0.7), ("wait", 0.9))
    ),
    "an arm that takes efforts is not dropped when its controller is active again": Scenario(
        "heavy_effort_arm", "still", script=(*START, ("controller_inactive", 0.3), ("wait", 0.5))
    ),
    "an arm that was let go is not dropped again when its driver is back": Scenario(
        "heavy_effort_arm",
        "still",
        script=(
            *(*START, ("failed_read", 0.02), ("wait", 0.1)),
            *(("driver_down", 0.3), ("wait", 0.5)),
        ),
    ),
    "a stop does not go to the reading of an encoder that slipped by little": Scenario(
        "arm",
        habits=("zero_velocities", "no_efforts"),
        script=(*START, ("wait", 0.33), ("slipped_encoder", 9, 3, -0.4), ("wait", 0.7)),
    ),
    "an arm that dashes off under late efforts stays in its workspace": Scenario(
        "effort_arm",
        "dash",
        settings=("workspace",),
        habits=("zero_velocities", "slow", "late", "bursts"),
        script=(*START, ("wait", 0.2)),
        seed=968,
    ),
    "a noisy encoder that sticks is found although each message is sent twice": Scenario(
        "effort_arm",
        habits=("noise", "republished"),
        script=(*START, ("wait", 0.31), ("stuck_encoder", 9, 2), ("wait", 0.8)),
    ),
    "an arm that was moved behind an inactive controller is not pulled back": Scenario(
        "heavy_effort_arm",
        "still",
        habits=("unmanaged",),
        script=(
            ("wait", 0.03),
            ("enable",),
            ("stop",),
            ("controller_inactive", 0.7),
            ("moved_by_hand", 0.6, 2, -0.96),
            ("wait", 1.0),
        ),
        seed=342,
    ),
    "a stop does not go back to a frozen joint state that has only positions": Scenario(
        "impedance_arm",
        "dash",
        habits=("noise", "no_velocities", "no_efforts"),
        script=(*START, ("frozen_joint_states", 0.5, 1), ("wait", 0.45)),
        seed=1245,
    ),
    "an encoder that sticks near the end of a fast motion is a fault": Scenario(
        "gripper_arm",
        "reach",
        script=(*START, ("wait", 0.52), ("stuck_encoder", 60.0, 0), ("wait", 1.05)),
        seed=5750,
    ),
    "a stop does not go back to a late reading that has no stamp": Scenario(
        "arm",
        "dash",
        habits=("zero_stamps",),
        script=(*START, ("queueing", 60.0, 0, 1.0), ("wait", 1.9)),
        seed=7874,
    ),
    "an encoder that slips just after it wraps is not taken for a wrong turn": Scenario(
        "gripper_arm",
        "dash",
        habits=("noise", "wrapped", "lossy", "times_out"),
        script=(
            *(("object", 60.0), ("wait", 0.2), ("enable",), ("wait_until_active",)),
            *(("wait", 0.62), ("slipped_encoder", 60.0, 3, 1.07), ("wait", 0.3)),
        ),
        seed=9594,
    ),
}


@pytest.mark.parametrize("name", FOUND)
def test_a_fault_that_was_found_stays_fixed(name):
    scenario = FOUND[name]
    settled = replace(scenario, script=(*scenario.script, ("wait", 0.3)))
    assert run(settled).violation is None
