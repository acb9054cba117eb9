"""The `trajectory` interface, in lock-step with a model of the controller."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from policies import ARM, HOME, still_arm
from trajectory_controller import TrajectorySampler, point_times, trajectory_complaint

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros.drivers import interfaces

TICK = 0.02  # s


class Sender:
    """Encodes positions at stated times."""

    def __init__(self, folder, monkeypatch, seconds=None, **keys):
        command = {"interface": "trajectory", "topic": "/arm", "seconds": seconds}
        self.loaded = load_deployment(still_arm(folder, robot={"command": command}, **keys))
        (self._interface,) = interfaces.make_interfaces(self.loaded)
        monkeypatch.setattr(interfaces, "time", SimpleNamespace(monotonic=lambda: self._now))

    def __call__(self, position, now):
        self._now = now
        command = self.loaded.limits.servo.command(JointTargets(None, HOME))
        message = self._interface.encode(replace(command, position=position), 0)["/arm"]
        assert trajectory_complaint(message, ARM) is None
        return message


@pytest.mark.parametrize("release", ["humble", "jazzy"])
@pytest.mark.parametrize("cycle", [0.002, 0.01, 0.02])
def test_the_servo_gets_the_commands_however_far_the_arm_lags(
    tmp_path, monkeypatch, release, cycle
):
    send, controller = Sender(tmp_path, monkeypatch), TrajectorySampler(release, cycle)
    speed, stuck = 0.5, HOME
    for step in range(round(0.4 / cycle)):
        now = step * cycle
        if step % round(TICK / cycle) == 0:
            controller.receive(send(HOME + speed * now, now))
        late = TICK - (cycle if release == "jazzy" else 0)
        wanted = HOME + speed * max(now - late, 0)
        np.testing.assert_allclose(controller.update(stuck), wanted, atol=1e-9)


def test_a_message_lasts_until_the_next_is_due(tmp_path, monkeypatch):
    send = Sender(tmp_path, monkeypatch, control={"rate": 250, "between": "interpolate"})
    assert point_times(send(HOME, 0.0)) == [0.004]


def test_an_early_message_starts_where_the_last_has_got_to(tmp_path, monkeypatch):
    send = Sender(tmp_path, monkeypatch, seconds=0.1)
    send(HOME, 0.0)
    send(HOME + 0.1, TICK)
    message = send(HOME + 0.3, 2 * TICK)
    assert point_times(message) == [0, 0.1]
    np.testing.assert_allclose([p.positions for p in message.points], [HOME + 0.02, HOME + 0.3])


def test_no_old_target_is_sent_after_a_pause(tmp_path, monkeypatch):
    send = Sender(tmp_path, monkeypatch)
    send(HOME, 0.0)
    pause = send.loaded.limits.silence
    for now in (pause, pause + TICK):
        for point in send(HOME + 1, now).points:
            np.testing.assert_allclose(point.positions, HOME + 1)


def test_a_command_on_the_next_turn_does_not_sweep_through_a_turn(tmp_path, monkeypatch):
    send = Sender(tmp_path, monkeypatch)
    send(np.full(6, 3.14), 0.0)
    first, last = send(np.full(6, 3.15 - math.tau), TICK).points
    np.testing.assert_allclose(np.subtract(last.positions, first.positions), 0.01)
