"""Endless joints, behind drivers that wrap their reports or count their turns."""

import json
import math

import numpy as np
import pytest
from policies import Run, altered, arm_spec, linear, write, write_bundle, write_deployment

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording.snapshot import SnapshotCodec
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.runtime import guard_events
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.watchdog import WatchdogRuntime

TURNTABLE = """<robot name="turntable"><link name="base_link"/>
<link name="table"><inertial><mass value="2"/>
  <inertia ixx=".2" iyy=".2" izz=".2" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="roll" type="{}"><parent link="base_link"/><child link="table"/><axis xyz="0 0 1"/>
  <limit lower="-6.3" upper="6.3" velocity="2" effort="10"/></joint></robot>"""
ONWARD = {"kind": "joint_position", "adds_to": "last_target", "scale": 0.02}  # 1 rad/s
WHEEL = {"kind": "joint_velocity", "scale": 1.5}


def within_pi(angle):
    return math.remainder(angle, math.tau)


def within_a_turn(angle):
    return angle % math.tau


def unwrapped(angle):
    return angle


def deployment(folder, home=0.0, output=0.0, action=None, kind="continuous", **keys):
    model = write(folder / "turntable.urdf", TURNTABLE.format(kind))
    spec = arm_spec(joints=["roll"], default_position=[home], gains={"damping": 20})
    spec |= {"observations": ["joint_position"], "action": action or spec["action"]}
    write_bundle(folder / "bundle", spec, linear([[0]], output), model)
    return write_deployment(folder, model, latency={"delay": 0}, **keys)


class Turntable(Run):
    """A run whose driver reports through `wrap`, and whose controller turns the given `way`.

    It goes the "short" way, compares a command with its own "count" of turns, or with its "report".
    """

    def __init__(self, path, start, wrap=within_pi, way="short"):
        super().__init__(path)
        self.wrap, self.way, self.path = wrap, way, []
        physics = self.robot.physics
        physics.place(np.array([start]))
        self._follow, self._sent = physics.command, None
        physics.command = lambda command: setattr(self, "_sent", command)
        altered(
            self, lambda s: JointSample(s.stamp, np.array([self.wrap(*s.position)]), s.velocity)
        )

    def step(self):
        self.path.append(angle := self.angle)
        if command := self._sent:
            (target,) = command.position
            error = {
                "short": within_pi(target - angle),
                "count": target - angle,
                "report": target - self.wrap(angle),
            }[self.way]
            self._follow(
                type(command)(np.array([angle + error]), *list(vars(command).values())[1:])
            )
        return super().step()

    @property
    def angle(self):
        return self.robot.physics.position[0]

    def turn_by_hand(self, turn):
        self._sent = None
        for angle in self.angle + np.linspace(0, turn, 100):
            self.robot.physics.place(np.array([angle]))
            self._follow(self._sent)
            self._sent = None
            self.go(0.01)
        self.path.clear()


@pytest.mark.parametrize(
    ("home", "start", "wrap", "way"),
    [
        (3.1415, 3.2, within_pi, "short"),
        (3.3, 3.4, within_pi, "short"),
        (0.0, -0.05, within_a_turn, "short"),
        (-2.0, -2.1, within_a_turn, "report"),
        (0.0, 0.1 + 5 * math.tau, unwrapped, "count"),
    ],
)
def test_enable_takes_a_joint_to_the_nearest_turn_of_its_default_pose(
    tmp_path, home, start, wrap, way
):
    run = Turntable(deployment(tmp_path, home), start, wrap, way)
    assert run.start() is None
    assert run.go(0.3) == pytest.approx([home], abs=0.005)
    assert (run.fault, np.ptp(run.path) < 0.11) == (None, True)


@pytest.mark.parametrize("way", ["short", "count"])
@pytest.mark.parametrize(("wrap", "start"), [(within_pi, 2.9), (within_a_turn, 6.0)])
def test_a_joint_passes_where_its_driver_wraps_and_the_watchdog_holds_it_there(
    tmp_path, wrap, start, way
):
    run = Turntable(deployment(tmp_path, start, 1.0, ONWARD), start, wrap, way)
    assert run.start() is None
    assert run.go(1.5) == pytest.approx([start + 1.45], abs=0.1)
    assert run.fault is None
    run.guard_frozen, angle = True, run.angle
    run.go(0.5)
    assert (run.fault, run.angle) == ("silent_guard", pytest.approx(angle, abs=0.1))


def test_a_controller_that_goes_the_long_way_is_found_where_the_driver_wraps(tmp_path):
    run = Turntable(deployment(tmp_path, 3.0, 1.0, ONWARD), 3.0, way="report")
    assert run.start() is None
    run.go(2)
    assert run.fault == "wrong_turn"
    assert max(run.path) < math.pi + 0.5
    assert np.ptp(run.path[-400:]) < 0.001


def test_a_controller_that_has_counted_a_turn_more_than_it_reports_is_found_at_enable(tmp_path):
    run = Turntable(deployment(tmp_path, 3.1415), 3.2, way="count")
    run.start()
    run.go(1.6)
    assert (run.fault, np.ptp(run.path) < 0.4) == ("wrong_turn", True)
    assert run.send_to_guard(guard_events.Reset()) is None
    assert run.start() is None
    assert run.go(0.3) == pytest.approx([3.1415], abs=0.005)
    assert np.ptp(run.path) < 0.4


@pytest.mark.parametrize(("wrap", "way"), [(within_pi, "short"), (unwrapped, "count")])
def test_nodes_agree_on_the_turn_after_a_joint_was_turned_by_hand(tmp_path, wrap, way):
    run = Turntable(deployment(tmp_path), 0.0, wrap, way)
    assert run.start() is None
    run.send_to_guard(guard_events.Stop())
    run.go(1.6)
    # So near half a turn, a node that starts now takes the other turn.
    run.turn_by_hand(math.pi + 0.05)
    run.replace_policy(PolicyRuntime(run.loaded))
    run.watchdog = WatchdogRuntime(run.loaded, run.now)
    run.go(0.1)
    assert run.send_to_guard(guard_events.Enable()) is None
    run.go(1.0)
    assert run.policy._last_joints.position == pytest.approx(run.guard.monitor.joints.last.position)
    run.guard_frozen = True
    run.go(0.3)
    assert np.ptp(run.path) < 0.3


def test_a_joint_with_end_stops_two_turns_apart_keeps_its_turn(tmp_path):
    assembler = load_deployment(deployment(tmp_path, 3.1, kind="revolute")).make_assembler()
    for now, report in enumerate([-3.14, 3.14, -6.0]):
        assert assembler.add(DriverState(now, ["roll"], [report], [0], []), now).position == report


def test_a_wheel_that_wraps_is_followed(tmp_path):
    run = Turntable(deployment(tmp_path, 0.0, 1.0, WHEEL), 2.5)
    assert run.start() is None
    assert run.go(1.2) == pytest.approx([run.angle], abs=0.05)
    assert (run.fault, run.angle > 4) == (None, True)


class Exchange:
    """One assembler, which gets a report and sends a command every 10 ms."""

    def __init__(self, path):
        self.loaded = load_deployment(path)
        self.assembler, self.now = self.loaded.make_assembler(), 0.0

    def report(self, angle, after=0.01):
        self.now += after
        return self.assembler.add(DriverState(0, ["roll"], [angle], [0], []), self.now).position[0]

    def send(self, angle):
        targets = JointTargets(None, np.array([angle]))
        self.assembler.on_command(targets, self.now)
        return self.assembler.to_driver(self.loaded.bundle.servo.command(targets)).position[0]


def test_turns_are_counted_under_a_sign_and_an_offset(tmp_path):
    robot = {"joints": {"roll": {"sign": -1, "offset": 5.0}}}
    driver = Exchange(deployment(tmp_path, 2.0, robot=robot))
    assert driver.report(-3.13) == pytest.approx(8.13 - math.tau)
    assert driver.send(8.15 - math.tau) == pytest.approx(-3.15)
    assert driver.report(within_pi(-3.15)) == pytest.approx(8.15 - math.tau)
    assert driver.send(8.17 - math.tau) == pytest.approx(-3.17)


@pytest.mark.parametrize("silence", [0.01, 0.3, 5.0])
def test_commands_follow_a_driver_that_restarts_and_forgets_its_turns(tmp_path, silence):
    driver = Exchange(deployment(tmp_path))
    assert driver.report(1 + 3 * math.tau) == pytest.approx(1)
    assert driver.send(1.0) == pytest.approx(1 + 3 * math.tau)
    assert driver.report(1.0, after=silence) == pytest.approx(1)
    assert driver.send(1.0) == pytest.approx(1)


@pytest.mark.parametrize("broken", [4.0, -5.0, 1e6, 1000 * math.tau, math.nan])
def test_a_broken_reading_shows_as_it_is_and_moves_no_command(tmp_path, broken):
    driver = Exchange(deployment(tmp_path))
    driver.report(0.0)
    for report in [0.0, *[broken] * 100, 0.0]:
        assert driver.send(0.0) == 0
        assert driver.report(report) == pytest.approx(report, nan_ok=True)


@pytest.mark.parametrize(
    ("lower", "upper", "report", "position"),
    [(2, 4, -2.8, math.tau - 2.8), (-7, 7, -2.8, -2.8), (-7, 7, -3.14, 3.143), (2, 4, 9.3, 9.3)],
)
def test_stated_limits_count_real_turns(tmp_path, lower, upper, report, position):
    driver = Exchange(deployment(tmp_path, 3.0, limits={"lower": lower, "upper": upper}))
    assert driver.report(report) == pytest.approx(position, abs=1e-3)


def test_a_snapshot_keeps_the_turns_and_the_derived_velocities(tmp_path):
    loaded = load_deployment(deployment(tmp_path, 3.0))
    runtime, codec = GuardRuntime(loaded), SnapshotCodec(GuardRuntime(loaded))

    def sample(assembler, step):
        state = DriverState(0, ["roll"], [within_pi(3.1 + step / 100)], [0], [])
        assembler.on_command(JointTargets(None, np.array([3.1 + step / 100])), step / 100)
        found = assembler.add(state, step / 100)
        return [*found.position, *found.velocity]

    for step in range(10):
        sample(runtime.assembler, step)
    restored = codec.restore(json.loads(json.dumps(codec.take(runtime))))
    assert (
        sample(restored.assembler, 10) == sample(runtime.assembler, 10) == pytest.approx([3.2, 1])
    )
