"""Poses that arrive late, from moving frames or on other clocks, in the policy's runtime."""

from collections import deque
from contextlib import suppress

import numpy as np
import pinocchio as pin
import pytest
from helpers import assert_refused
from policies import HOME, Run, arm_spec, linear, write_bundle, write_deployment
from recordings import record, run_replay
from residuals import ObservedInsertionRun
from states import assert_snapshots_match_the_replay

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.inputs.joint_history import JointHistory
from sim2real_ros.inputs.pose_sensor import FramePlacement, StampedPose
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.runtime import events
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.safety.states import GuardState

UPRIGHT = np.array([0.0, 0, 0, 1])
CUBE = np.array([0.5, 0, 0.2])
# The driver's clock at the runtime's time zero, in s.
EPOCH = 1_700_000_000
PERIOD = 0.02
EPISODE = {"kind": "episode", "seconds": 0.2, "success": "/done", "reset": {"service": "/reset"}}


def watching_arm(folder, source, **keys):
    """Write an arm's deployment, whose policy observes one pose's position and stays still."""
    spec = arm_spec(observations=[{"term": "object_position", "source": source}])
    write_bundle(folder / "bundle", spec, linear(np.zeros((6, 3))))
    sensors = {} if source == GOAL else {source: {"kind": "pose", "topic": "/cube_pose"}}
    return write_deployment(folder, latency={"delay": 0}, sensors=sensors, **keys)


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    kinds = {
        "goal": (GOAL, {"task": EPISODE}),
        "tracked": (GOAL, {"task": EPISODE, "inputs": {"track_pose": True}}),
        "named": ("cube", {"task": EPISODE}),
        "continuous": ("cube", {}),
    }
    return {
        name: load_deployment(watching_arm(tmp_path_factory.mktemp(name), source, **keys))
        for name, (source, keys) in kinds.items()
    }


def stamp_at(time):
    return EPOCH * 10**9 + round(time * 1e9)


class Cell:
    """A scripted arm and a cube, which each reset moves by 10 mm, around a policy's runtime.

    Perception is `late` s behind, and its clock is `ahead` s of the driver's. With None, its stamps
    are zero. Joint states take `state_delay` s to arrive.
    """

    def __init__(self, loaded, late=0.2, ahead=0.0, state_delay=0.0):
        self.runtime, self.loaded = PolicyRuntime(loaded), loaded
        self.source = "cube" if loaded.deployment.sensors else GOAL
        self.late, self.ahead, self.state_delay = late, ahead, state_delay
        self.now, self.streaming, self.frame, self.speed = 0.0, True, "base_link", 0.0
        self.moves, self.ticks = [(-np.inf, CUBE)], []
        self.runtime.handle(events.GuardStateChanged(GuardState.ACTIVE), 0.0)

    def joints(self, time):
        velocity = self.speed * np.array([1.0, 0.3, -0.3, 0.5, 1, 1])
        return JointSample(stamp_at(time), HOME + velocity * time, velocity)

    def send_pose(self):
        seen_at = self.now - self.late
        cube = [position for time, position in self.moves if time <= seen_at][-1]
        camera, _ = self.loaded.model.motion(self.frame, self.joints(seen_at))
        stamp = 0 if self.ahead is None else stamp_at(seen_at + self.ahead)
        pose = StampedPose(camera.actInv(cube), UPRIGHT, self.frame, stamp)
        self.runtime.handle(events.SensorReading(self.source, pose, stamp), self.now)

    def step(self):
        self.now += PERIOD
        if self.streaming:
            with suppress(InputError):
                self.send_pose()
        state = self.loaded.joint_mapping.to_driver_state(self.joints(self.now - self.state_delay))
        tick = self.runtime.handle(events.SensorReading(JOINTS, state, state.stamp), self.now)
        if tick:
            self.ticks.append(tick)
            self.runtime.handle(events.CommandSent(tick.setpoint), self.now)
        if tick and tick.reset_request:
            self.moves.append((self.now, self.moves[-1][1] + [0, 0.01, 0]))
            self.runtime.handle(events.ResetAnswered(tick.reset_request, True, ""), self.now)
        return tick

    def step_until(self, phase, seconds=5):
        end = self.now + seconds
        while not (tick := self.step()) or tick.phase != phase:
            assert self.now < end
        return tick

    def go(self, seconds):
        return [self.step() for _ in range(round(seconds / PERIOD))][-1]

    @property
    def missing(self):
        return self.runtime.inputs.describe_missing(self.now, self.loaded.required_inputs)


@pytest.mark.parametrize("kind", ["goal", "tracked", "named"])
@pytest.mark.parametrize(
    ("late", "ahead", "state_delay", "longest_wait"),
    [
        (0.2, 0, 0, 0.5),
        (0.4, 0, 0.15, 0.7),
        (0.2, 0.2, 0, 0.3),  # as if it stamped each pose when it sent it
        (0.2, -0.2, 0, 0.7),
        (0.6, None, 0, 1.1),
        (0.6, 5, 0, 1.1),
        (0.6, -3600, 0, 1.1),
    ],
)
def test_an_attempt_starts_from_a_pose_seen_after_its_reset(
    arms, kind, late, ahead, state_delay, longest_wait
):
    cell = Cell(arms[kind], late, ahead, state_delay)
    for _ in range(2):
        first = cell.step_until("attempting")
        reset_at, cube = cell.moves[-1]
        np.testing.assert_allclose(first.observation, cube, atol=1e-7)
        assert cell.now - reset_at < longest_wait
        cell.step_until("resetting")


@pytest.mark.parametrize("ahead", [0, None, 5])
def test_one_pose_that_answers_the_request_is_taken_at_once(arms, ahead):
    cell = Cell(arms["goal"], 0, ahead)
    cell.streaming = False
    for _ in range(2):
        assert cell.step_until("waiting").part_request
        cell.send_pose()
        np.testing.assert_allclose(cell.step().observation, cell.moves[-1][1], atol=1e-7)


def test_an_answer_from_before_the_reset_is_not_taken_and_the_reason_is_kept(arms):
    cell = Cell(arms["goal"], late=3)
    cell.streaming = False
    cell.step_until("waiting")
    cell.send_pose()
    assert cell.go(0.5).phase == "waiting"
    assert "before the reset. It is 3.00 s old" in cell.runtime.inputs.poses.problems[GOAL]


def test_an_insertion_goes_to_the_part_that_is_there_after_its_reset(deployment):
    run = ObservedInsertionRun(deployment(residual=None, task={"reset": {"service": "/feed"}}))
    new, on_the_way, fed_at = run.scene.goal(1), deque(), []

    def perceive_late(tick):
        if tick.reset_request and run.now > 1.5:
            fed_at.append(run.now)
            run.send_to_policy(events.ResetAnswered(tick.reset_request, True, ""))
        position = new.position + np.array([0, 0 if fed_at else 0.03, 0])
        on_the_way.append(StampedPose(position, new.quaternion_xyzw, new.frame, run.robot.stamp))
        if on_the_way[0].stamp <= run.robot.stamp - 200_000_000:
            run.offer(GOAL, on_the_way.popleft())

    run.answer_task = perceive_late
    assert run.start() is None
    run.step_until_phase("travelling")
    np.testing.assert_allclose(run.policy.task.part_pose.translation, new.position)


@pytest.mark.parametrize(("kind", "follows"), [("goal", False), ("tracked", True), ("named", True)])
def test_only_a_tracked_pose_changes_during_an_attempt(arms, kind, follows):
    cell = Cell(arms[kind], late=0)
    start = cell.step_until("attempting").observation
    cell.moves.append((cell.now, start + np.array([0, 0, 0.05])))
    np.testing.assert_allclose(cell.step().observation - start, [0, 0, 0.05 * follows], atol=1e-7)


@pytest.mark.parametrize(("late", "state_delay"), [(0.213, 0), (0.0, 0.04)])
def test_a_moving_camera_s_pose_is_placed_with_the_joints_of_its_moment(arms, late, state_delay):
    cell = Cell(arms["continuous"], late, state_delay=state_delay)
    cell.frame, cell.speed = "gripper", 0.5
    np.testing.assert_allclose(cell.go(0.6).observation, CUBE, atol=1e-7)


@pytest.mark.parametrize(("ahead", "cause"), [(None, "is zero"), (60, "not on the joint states")])
def test_with_no_usable_stamp_a_camera_on_the_arm_serves_only_while_still(arms, ahead, cause):
    cell = Cell(arms["continuous"], ahead=ahead)
    cell.frame = "gripper"
    np.testing.assert_allclose(cell.go(0.1).observation, CUBE, atol=1e-7)
    cell.speed = 0.5
    assert cell.go(0.7) is None
    assert "cube on /cube_pose" in cell.missing
    assert "'gripper' is moving" in cell.missing
    assert cause in cell.missing


@pytest.mark.parametrize(
    ("kind", "key"), [("continuous", "sensors.cube.timeout"), ("tracked", "inputs.pose_timeout")]
)
def test_a_pose_that_is_older_than_its_timeout_is_stale(arms, kind, key):
    cell = Cell(arms[kind])
    assert cell.go(0.1)
    cell.late = 3
    assert cell.go(0.6) is None
    assert f"it is 3.00 s old, and {key} is 0.5" in cell.missing


def test_fast_joint_states_are_thinned_only_where_they_can_be_interpolated():
    burst, fast = JointHistory(), JointHistory()
    for number in range(5):
        burst.add(JointSample(stamp_at(number / 100), np.array([number**2.0]), np.zeros(1)), 0.05)
    assert burst.position_at(stamp_at(0.02)) == 4
    for time in np.arange(3000) / 1000:
        fast.add(JointSample(stamp_at(time), np.array([time]), np.ones(1)), time)
    assert len(fast.positions_since(0)) < 270
    assert fast.position_at(stamp_at(1.2345)) == pytest.approx(1.2345)


def test_a_tracker_that_repeats_its_last_pose_goes_stale_and_stays_so(arms):
    cell = Cell(arms["continuous"], late=0)
    cell.go(0.1)
    for _ in range(600):
        cell.late += PERIOD
        cell.step()
    assert cell.ticks[-1].number < 60


@pytest.mark.parametrize(
    ("position", "quaternion", "frame", "words"),
    [
        (1000 * CUBE, UPRIGHT, "", "Give it in metres"),
        (CUBE * np.nan, UPRIGHT, "gripper", "finite position"),
        (CUBE, 0 * UPRIGHT, "/gripper", "quaternion of length 1"),
        (CUBE, UPRIGHT, "griper", "Did you mean 'gripper'"),
    ],
)
def test_a_bad_pose_is_refused_and_the_last_stays(arms, position, quaternion, frame, words):
    cell = Cell(arms["continuous"])
    cell.go(0.1)
    cell.streaming = False
    reading = events.SensorReading("cube", StampedPose(position, quaternion, frame))
    with pytest.raises(InputError, match=words):
        cell.runtime.handle(reading, cell.now)
    np.testing.assert_allclose(cell.step().observation, CUBE, atol=1e-7)


def test_a_stale_pose_is_a_fault_that_names_its_topic(tmp_path):
    run = Run(watching_arm(tmp_path, "cube", scene={"sensors": {"cube": {"body": "gripper"}}}))
    step = run.robot.step
    assert run.start() is None
    run.robot.step = lambda: [reading for reading in step() if reading[0] != "cube"]
    run.go(0.8)
    assert str(run.guard.fault).startswith("stale_setpoint (cube on /cube_pose")


def test_an_insertion_cannot_track_its_part(cli, deployment):
    assert_refused(cli("eval", deployment(inputs={"track_pose": True})), "inputs.track_pose")


def test_a_run_with_a_pose_through_tf_and_the_joints_replays_exactly(cli, tmp_path):
    placement = FramePlacement("gripper", [0.01, 0.02, 0.03, 0, 0.6, 0, 0.8], True)
    seen = []

    def send(run):
        stamp = run.robot.stamp - 105_000_000
        run.offer(GOAL, StampedPose(np.array([0, 0, 0.1]), UPRIGHT, "lens", stamp, placement))
        camera = pin.XYZQUATToSE3(np.array(placement.xyz_xyzw))
        gripper, _ = run.loaded.model.motion("gripper", run.robot.joints)
        seen.append((run.policy.task.goal.position, (gripper * camera).act(np.array([0, 0, 0.1]))))

    folder = record(watching_arm(tmp_path, GOAL), 0.9, {0.7: send})
    np.testing.assert_allclose(*seen[0], atol=1e-4)
    result = run_replay(cli, folder)
    assert (result["identical"], result["max_error"]) == (True, 0)
    assert_snapshots_match_the_replay(folder)
