"""The test of a wrist sensor's sign, on a gantry whose tool is at its joints' values."""

import numpy as np
import pinocchio as pin
import pytest
from gantry import ZERO, X, Y, Z, model, sample

from sim2real_ros.safety.wrench_sign import WrenchSignTest

MM = 0.001
WRONG, RIGHT = 1, -1


def verdict_of(steps, seconds=0.02, offset=ZERO, test=None):
    """Feed a rest, and then steps of (force, position, command, and optionally velocity)."""
    test = test or WrenchSignTest()
    for number, (force, position, command, *velocity) in enumerate([(ZERO, ZERO, ZERO), *steps]):
        test.update(model(), offset + force, sample(position, *velocity), command, number * seconds)
    return test.verdict


def growing(way, position, command, forces=(2, 4, 6)):
    return [(force * way, position, command) for force in forces]


@pytest.mark.parametrize(
    ("position", "command"),
    [(MM * X, MM * X), (ZERO, MM * X), (-MM * X, ZERO)],
    ids=["stiff", "blocked", "pushed aside"],
)
@pytest.mark.parametrize("offset", [ZERO, 15 * Y])
def test_a_force_must_grow_against_the_advance(position, command, offset):
    assert verdict_of(growing(X, position, command), offset=offset) == WRONG
    assert verdict_of(growing(-X, position, command), offset=offset) == RIGHT


def test_a_stage_counts_even_if_the_force_cancels_the_sensor_s_offset():
    assert verdict_of(growing(X, ZERO, MM * X), offset=-4.5 * X) == WRONG


def test_three_stages_in_a_row_decide():
    def pressed(forces, seconds=0.02):
        return verdict_of(growing(X, ZERO, MM * X, forces), seconds)

    assert pressed((2, 3.6, 5.2)) == pressed((2, 4, 6), 0.016) == WRONG
    assert pressed((2, 4)) == pressed((1.9, 4, 6)) == pressed((2, 3.5, 5, 5)) == 0
    assert pressed((30,) * 9) == pressed((2, 4, 6), 0.014) == pressed((2, 4, 0, 6, 8)) == 0
    for other in (-MM * X, ZERO):
        mixed = [(2 * X, ZERO, other), (4 * X, ZERO, other), *growing(X, ZERO, MM * X, (6, 8, 10))]
        assert (verdict_of(mixed[:-1]), verdict_of(mixed)) == (0, WRONG)


def test_a_tiny_or_a_sideways_advance_decides_nothing():
    assert verdict_of(growing(X, 0.19 * MM * X, 0.19 * MM * X)) == 0
    assert verdict_of(growing(X, 0.21 * MM * X, 0.21 * MM * X)) == WRONG
    assert verdict_of(growing(X, ZERO, MM * (X + 1.75 * Y))) == 0
    assert verdict_of(growing(X, ZERO, MM * (X + 1.7 * Y))) == WRONG


def test_a_force_that_does_not_block_the_tool_is_no_contact():
    def carried(travel):
        return verdict_of([(2 * n * X, n * travel * X, n * travel * X) for n in range(1, 4)])

    assert (carried(9.9 * MM), carried(10.1 * MM)) == (WRONG, 0)
    # It becomes the sensor's offset, and the way there is forgotten.
    lifted = [(9 * Y, ZERO, ZERO), (9 * Y, Y, Y)]
    assert verdict_of(lifted + [(9 * Y + n * X, Y, Y + MM * X) for n in (2, 4, 6)]) == WRONG


def test_the_inertia_of_a_tool_that_slows_down_decides_nothing():
    def slowing(by):
        speeds = {2: 0.1, 4: 0.1, 6: 0.1 - by}
        return verdict_of([(n * X, ZERO, MM * X, speed * X) for n, speed in speeds.items()])

    assert (slowing(0.0235), slowing(0.0245)) == (WRONG, 0)


def test_the_way_into_a_contact_is_remembered_for_a_moment():
    test = WrenchSignTest()
    assert not test.tool_advance(model(), ZERO).any()
    verdict_of([(ZERO, ZERO, X)] * 2, seconds=0.3, test=test)
    assert test.tool_advance(model(), ZERO) == pytest.approx(X / np.e)


def test_nothing_is_decided_or_remembered_while_the_arm_is_not_commanded():
    assert verdict_of(growing(X, -MM * X, None)) == 0
    assert verdict_of([(ZERO, X, None), *growing(X, X, X)]) == 0


class TurningGantry:
    """The gantry, with a tool that tilts about y by the z joint's value, and does not rise."""

    def tool_pose(self, position):
        return pin.SE3(pin.exp3((1 + position[2]) * Y), position * (X + Y))

    def tool_jacobian(self, position):
        return np.diag(X + Y)


def verdicts_while_turning(steps):
    """Return the verdict after each step of (force along x, tilt), on a tool that creeps in x."""
    test, verdicts = WrenchSignTest(), []
    for number, (force, tilt) in enumerate([(0, 0), *steps]):
        position = number * MM / 4 * X + tilt * Z
        test.update(TurningGantry(), force * X, sample(position), position, number * 0.02)
        verdicts.append(test.verdict)
    return verdicts


@pytest.mark.parametrize("mass", [1, 2, 10])
@pytest.mark.parametrize("side", [1, -1])
def test_the_weight_of_a_tool_that_turns_decides_nothing(mass, side):
    tilts = side * np.linspace(0, 1, 70)
    assert not any(verdicts_while_turning([(9.81 * mass * np.sin(tilt), tilt) for tilt in tilts]))


def test_a_contact_may_turn_the_tool_a_little():
    def pressed(tilt):
        return verdicts_while_turning([(2, 0), (4, 0), (6, tilt)])[-1]

    assert (pressed(0.0195), pressed(0.0205)) == (WRONG, 0)


def test_a_contact_after_a_turn_is_judged_from_the_new_weight():
    assert verdicts_while_turning([(force, 0.5) for force in (9, 7, 5, 3)])[-1] == RIGHT


@pytest.mark.parametrize("sign", [1, -1])
def test_the_end_of_a_contact_that_turned_the_tool_decides_nothing(sign):
    released = [(-16, 0), (-16, 0.03), (-12, 0.03), (-8, 0.03), (-4, 0.03), (0, 0.03)]
    assert not any(verdicts_while_turning([(sign * force, tilt) for force, tilt in released]))


def test_a_contact_that_turned_the_tool_is_judged_if_it_grows_on():
    pressed = [(4, 0), (4, 0.03), (6, 0.03), (8, 0.03), (10, 0.03)]
    assert verdicts_while_turning(pressed)[-1] == WRONG


def test_an_unclear_stage_begins_the_count_again():
    advances = (X, X, Y, X, X, X)
    steps = [(2 * number * X, ZERO, MM * way) for number, way in enumerate(advances, 1)]
    assert (verdict_of(steps[:-1]), verdict_of(steps)) == (0, WRONG)
