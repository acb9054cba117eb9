"""An e-stop that is yet to be heard, is lost, or falls silent."""

import numpy as np
import pytest
from gantry import STEP, GuardHarness, fault_fields

from sim2real_ros.safety.estops import EstopRepeats


def timeout(times, pressed_at=None):
    repeats = EstopRepeats()
    assert repeats.silence(0) == (np.inf, np.inf)
    for time in times:
        repeats.on_message(time == pressed_at, time)
    age, limit = repeats.silence(times[-1] + 1)
    assert age == pytest.approx(1)
    return limit


@pytest.mark.parametrize(
    ("times", "limit"),
    [
        (np.arange(8), 3.5),
        (np.repeat(np.arange(8), 3), 3.5),
        (np.arange(8) * 2.5, 8.75),
        (np.arange(128) / 64, 3.5 * 0.1875),
        ([*range(8), 9.5], 3.5),
        ([*np.arange(8) / 4, 1.75 + 0.875], 0.875),
    ],
)
def test_a_periodic_publisher_may_be_silent_for_a_few_of_its_intervals(times, limit):
    assert timeout(times) == limit


def test_any_other_publisher_may_be_silent_for_ever():
    assert timeout(np.arange(7)) == timeout(np.arange(20) * 2.6) == np.inf
    assert timeout(np.arange(64) / 64) == timeout(np.arange(20), pressed_at=15) == np.inf
    assert timeout([*np.arange(8) / 4, 2.75]) == np.inf


def test_a_start_needs_a_heard_false_and_so_does_a_new_publisher():
    harness = GuardHarness()
    guard, interlocks = harness.guard, harness.interlocks
    interlocks.on_estop_lost("/red")
    interlocks.on_estop("/other", False, harness.now)
    assert guard.enable(harness.now).startswith("The self-test failed. silent_estop (/red)")
    interlocks.on_estop("/red", True, harness.now)
    assert guard.enable(harness.now).startswith("The self-test failed. estop (/red)")
    interlocks.on_estop("/red", False, harness.now)
    harness.activate().run(3)
    assert harness.reason is None
    interlocks.on_estop_lost("/red")
    harness.run(STEP)
    assert fault_fields(guard.fault) == ("silent_estop", None, None, "/red")
    assert guard.reset(harness.now)
    interlocks.on_estop("/red", False, harness.now)
    assert guard.reset(harness.now) is None


@pytest.mark.parametrize("required", [True, False])
def test_only_a_required_e_stop_is_missed_when_its_repeats_end(required):
    harness = GuardHarness().activate()
    if required:
        harness.interlocks.on_estop_lost("/red")
    for _ in range(8):
        harness.interlocks.on_estop("/red", False, harness.now)
        harness.run(0.25)
    harness.run(1)
    fault = ("silent_estop", 0.875 + STEP, 0.875, "/red") if required else None
    assert fault_fields(harness.guard.fault) == fault
