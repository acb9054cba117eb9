"""The fault campaign's cases that involve no process, once each in lock-step."""

import numpy as np
import pytest
from campaign import robots
from campaign.cases import CASES, RUNS_ON
from campaign.sabotage import Scene
from policies import Run, standing_dog

from sim2real_ros.robot.signals import JointSample
from sim2real_ros.robot.wiring import DriverState


class Sabotaged(Run):
    def __init__(self, deployment):
        super().__init__(deployment, sensor_noise=1)
        self.tamper = lambda message, now: message
        self.commands = []
        self._assembler, follow = self.setup.assembler(), self.guard.follow
        self.guard.follow = lambda setpoint, now: (
            follow(spoiled, now) if (spoiled := self.tamper(setpoint, now)) else None
        )

    def _deliver(self, signal, now):
        signal = self.tamper(signal, now)
        if isinstance(signal, JointSample):
            fields = signal.position, signal.velocity, signal.effort
            state = DriverState(signal.stamp, self.setup.wiring.names, *fields)
            signal = self._assembler.add(state, now)
        return signal and super()._deliver(signal, now)

    def _send(self, command):
        self.commands += [command] if command else []
        super()._send(command)


def started(robot, folder):
    if robot == "walker":
        path = standing_dog(folder, robot={"odometry": "/odom"}, limits={"velocity": 30})
    else:
        path = robots.write(folder / "deployment.yaml", getattr(robots, robot)())
    run = Sabotaged(path)
    assert run.start() is None
    run.go(0.6)
    assert run.fault is None
    return run


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.sabotage])
def test_a_sabotage_has_its_outcome(name, tmp_path):
    case = CASES[name]
    run = started(case.robot, tmp_path)
    limits, scene = run.setup.limits, Scene(run.setup, run.cell.plant)
    run.tamper = case.sabotage(scene)
    run.go(case.seconds(limits) + 0.9)
    assert (run.fault or RUNS_ON) == case.expected
    assert (run.commands[-1].stamp is None) == (case.expected != RUNS_ON)
    targets = np.array([command.position for command in run.commands])
    assert ((limits.target_lower <= targets) & (targets <= limits.target_upper)).all()
