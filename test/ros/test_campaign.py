"""The fault campaign's cases that involve no process, once each in lock-step."""

import numpy as np
import pytest
from campaign import robots
from campaign.cases import CASES, RUNS_ON
from campaign.sabotage import Scene
from policies import Run, standing_dog

from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import JointSample


class Sabotaged(Run):
    def __init__(self, deployment):
        super().__init__(deployment, sensor_noise=1)
        self.tamper = lambda message, now: message
        self.commands = []
        send = self.robot.command
        self.robot.command = lambda command: self.commands.append(command) or send(command)

    def offer(self, signal):
        signal = self.tamper(signal, self.now)
        if isinstance(signal, JointSample) and len(signal.position) != len(signal.velocity):
            short = DriverState(
                signal.stamp, self.loaded.joint_mapping.names, signal.position, [], []
            )
            return self.send_to_guard("joints", short)
        return signal and super().offer(signal)

    def send_to_guard(self, kind, value=None, stamp=0):
        if kind == "setpoint" and not (value := self.tamper(value, self.now)):
            return None
        return super().send_to_guard(kind, value, stamp)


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
    limits, scene = run.loaded.limits, Scene(run.loaded, run.robot.physics)
    run.tamper = case.sabotage(scene)
    run.go(case.seconds(limits) + 0.9)
    assert (run.fault or RUNS_ON) == case.expected
    assert run.guard.state.enabled == (case.expected == RUNS_ON)
    targets = np.array([command.position for command in run.commands])
    assert ((limits.target_lower <= targets) & (targets <= limits.target_upper)).all()
