"""Which residual a restart takes up, and what it says about that."""

import json
import shutil

import pytest
from helpers import ROOT
from residuals import learned_weights, save_learned

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.learning.promoted_store import STORE_NAME, PromotedStore
from sim2real_ros.learning.resumption import RobotIdentity, starting_residual
from sim2real_ros.recording.record_dir import claim_record_folders
from sim2real_ros.residual.promotion import WORST_COST
from sim2real_ros.runtime.policy_runtime import PolicyRuntime

REAL, SIMULATED = RobotIdentity(), RobotIdentity(".sim-0", site="hard")


class Robot:
    """Starts a deployment's residuals and their store, as the launcher and the policy node do."""

    def __init__(self, path, identity=REAL):
        self.loaded = loaded = load_deployment(path)
        stores = claim_record_folders(loaded).stores
        start = starting_residual(loaded, identity)
        self.message = start.message
        self.residuals = PolicyRuntime(loaded.with_residual(weights=start.folder)).residuals
        self.promotion = self.residuals.task_residual.promotion
        self.started_with = self.residuals.task_residual.version
        resumed = start.folder and not loaded.deployment.residual.weights
        root = stores / f"{STORE_NAME}{identity.store_suffix}"
        self._store = PromotedStore(root, pytest.fail, self.residuals, bool(resumed))

    def __enter__(self):
        self._store.update()
        return self

    def __exit__(self, *_):
        self._store.update()
        self._store.close()

    def attempt(self, count, succeeds):
        for _ in range(count):
            self.promotion.begin_episode()
            self.promotion.end_episode(0.1 if succeeds(self.promotion.active) else WORST_COST)
            self._store.update()

    def promote(self, version):
        candidate = learned_weights(self.loaded, version)["task"]
        self.promotion.offer(candidate)
        self.attempt(8, lambda active: active is candidate)
        assert self.promotion.live.version == version


@pytest.fixture
def path(deployment):
    """Write the deployment, with those changes."""
    return lambda **changes: deployment(record={"dir": "runs"}, **changes)


@pytest.fixture
def promoted(path):
    with Robot(path()) as robot:
        assert (robot.started_with, robot.message) == (0, None)
        robot.promote(3)


@pytest.mark.usefixtures("promoted")
def test_every_restart_takes_up_the_last_promoted_residual(path):
    for changes in ({}, {"residual": {"mode": "frozen"}, "limits": {"velocity": 0.8}}):
        with Robot(path(**changes)) as robot:
            assert robot.started_with == 3
            assert "is taken up: version 3 of hindsight" in robot.message


@pytest.mark.usefixtures("promoted")
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"residual": {"resume": False}}, "residual.resume is false"),
        ({"residual": {"mode": "off"}}, "residual.mode is off"),
        ({"robot": {"joints": {"elbow": {"offset": 0.01}}}}, "robot.joints.elbow"),
    ],
)
def test_it_says_why_it_does_not_and_keeps_the_weights(path, changes, words):
    with Robot(path(**changes)) as robot:
        assert robot.started_with == 0
        assert "is not taken up, as" in robot.message
        assert words in robot.message
    assert Robot(path()).started_with == 3


@pytest.mark.usefixtures("promoted")
def test_a_residual_that_was_demoted_while_frozen_does_not_return(path):
    with Robot(path(residual={"mode": "frozen"})) as robot:
        robot.attempt(4, lambda active: False)
    robot = Robot(path())
    assert (robot.started_with, "demoted" in robot.message) == (0, True)


@pytest.mark.usefixtures("promoted")
@pytest.mark.parametrize(("change", "words"), [(("off", None), "off"), ((None, 0.2), "of 0.2")])
def test_a_residual_that_the_operator_turned_down_does_not_return(path, change, words):
    with Robot(path()) as robot:
        robot.residuals.change_settings(*change)
    for _ in range(2):
        with Robot(path()) as robot:
            assert (robot.started_with, words in robot.message) == (0, True)


def test_a_simulated_residual_reaches_the_real_robot_only_while_it_is_named(path, tmp_path):
    with Robot(path(), SIMULATED) as robot:
        robot.promote(3)
    assert (Robot(path(), SIMULATED).started_with, Robot(path()).started_with) == (3, 0)
    named = save_learned(tmp_path / "learned", robot.loaded)
    with Robot(path(residual={"weights": str(named)})) as robot:
        assert (robot.started_with, "learned in simulation" in robot.message) == (1, True)
    assert Robot(path()).started_with == 0


@pytest.fixture
def old_run(tmp_path):
    """A run of a real robot, in which release 0.1.0 promoted version 2."""
    run = tmp_path / "runs" / "20260101-000000"
    shutil.copytree(ROOT / "test/formats/1/hindsight", run, ignore=shutil.ignore_patterns("bag-*"))
    (run / "setup" / "residual").rename(run / "residual")
    archived = run / "setup" / "deployment.yaml"
    archived.write_text(archived.read_text().replace(", weights: residual", ""))
    manifest = "{format: 1, namespace: /sim2real, unit: cell, versions: {sim2real_ros: 0.1.0}}"
    (run / "run.yaml").write_text(manifest)
    return run


def test_the_first_releases_last_residual_is_found_in_its_run(path, old_run):
    assert Robot(path(), SIMULATED).started_with == 0
    assert "robot.wrench_sign" in Robot(path(robot={"wrench_sign": -1})).message
    with Robot(path()) as robot:
        assert robot.started_with == 2
    shutil.rmtree(old_run)
    assert Robot(path()).started_with == 2
    assert "robot.wrench_sign" in Robot(path(robot={"wrench_sign": -1})).message


def test_it_is_not_taken_up_if_it_no_longer_acted_in_that_run(path, old_run):
    with (old_run / "digest.jsonl").open("a") as digest:
        digest.write(json.dumps({"episodes": [{"success": True}], "residual": {}}) + "\n")
    assert "no longer acted" in Robot(path()).message


def test_it_is_not_taken_up_if_that_runs_set_up_is_lost(path, old_run):
    (old_run / "setup" / "robot.urdf").unlink()
    robot = Robot(path())
    assert (robot.started_with, "cannot be read" in robot.message) == (0, True)
