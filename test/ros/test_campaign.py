"""The fault campaign's cases that involve no process, once each in lock-step."""

import numpy as np
import pytest
from campaign import robots
from campaign.cases import CASES, RUNS_ON
from campaign.injections import InjectionTarget
from policies import Run, standing_dog

from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.runtime.events import SensorReading, Setpoint


class FilteredRun(Run):
    """Passes every reading and setpoint through `filter`, and keeps the robot's `commands`."""

    def __init__(self, deployment):
        self.filter = lambda message, now: message
        super().__init__(deployment, sensor_noise=1)
        self.commands = []
        send = self.robot.command
        self.robot.command = lambda command: self.commands.append(command) or send(command)

    def offer(self, name, reading):
        reading = self.filter(reading, self.now)
        if reading is None:
            return None
        if name == "joints" and len(reading.position) != len(reading.velocity):
            names = self.loaded.joint_mapping.names
            short = DriverState(reading.stamp, names, reading.position, [], [])
            return self.send_to_guard(SensorReading(name, short))
        return super().offer(name, reading)

    def route(self, event):
        if not isinstance(event, Setpoint):
            super().route(event)
        elif targets := self.filter(event.targets, self.now):
            super().route(Setpoint(targets))


def started(robot, folder):
    if robot == "walker":
        path = standing_dog(folder, robot={"odometry": "/odom"}, limits={"velocity": 30})
    else:
        path = robots.write(folder / "deployment.yaml", getattr(robots, robot)())
    run = FilteredRun(path)
    assert run.start() is None
    run.go(0.6)
    assert run.fault is None
    return run


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.injection])
def test_an_injected_fault_has_its_outcome(name, tmp_path):
    case = CASES[name]
    run = started(case.robot, tmp_path)
    limits = run.loaded.limits
    run.filter = case.injection(InjectionTarget(run.loaded, run.robot.physics))
    run.go(case.seconds(limits) + 0.9)
    assert (run.fault or RUNS_ON) == case.expected
    assert run.guard.state.enabled == (case.expected == RUNS_ON)
    targets = np.array([command.position for command in run.commands])
    assert ((limits.target_lower <= targets) & (targets <= limits.target_upper)).all()
