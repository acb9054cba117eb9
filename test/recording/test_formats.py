"""The files that format 1 stored still open. docs/compatibility.md says what to do if not."""

import json
import shutil

import pytest
from helpers import ROOT, assert_refused
from recordings import bag_file, rewrite_bag, run_replay

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import NewerFormatError
from sim2real_ros.learning.checkpoint import Checkpoint
from sim2real_ros.recording import restart_stores
from sim2real_ros.recording.restart_stores import FaultStore, LivePolicyStore
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.sim.progress import LearningProgress
from sim2real_ros.sim.site import load_site
from sim2real_ros.tools.report.runs import read_runs
from sim2real_ros.tools.train.recipe import Recipe

STORED = ROOT / "test" / "formats" / "1"


@pytest.fixture(scope="module")
def arm():
    return load_deployment(STORED / "insertion" / "setup" / "deployment.yaml")


@pytest.mark.parametrize(
    ("name", "fault"), [("insertion", "estop"), ("walker", None), ("incident", "estop")]
)
def test_a_recording_replays(cli, name, fault):
    """The insertion's residual acts on its view and its state, and the incident has two swaps."""
    result = run_replay(cli, STORED / name)
    assert (result["identical"], result["gaps"], result["skipped_ticks"]) == (True, [], 0)
    assert result["ticks"] > 20 < result["commands"]
    assert (result["fault"] or {}).get("reason") == fault


def test_a_digest_is_read():
    runs = read_runs([STORED / "insertion", STORED / "walker"], pytest.fail)
    episodes = [(x.success, x.fault, x.versions) for run in runs for x in run.episodes]
    assert episodes == [(False, "estop", (1, 0)), (True, None, (0, 0))]


@pytest.mark.parametrize("name", ["insertion", "walker"])
def test_a_release_still_matches_its_manifest(name):
    loaded = load_deployment(STORED / name / "setup" / "released.yaml")
    assert loaded.deployment.release
    assert not loaded.release_differences


def test_a_residual_and_its_checkpoint_load(arm, tmp_path):
    folder, base = shutil.copytree(STORED / "residual", tmp_path / "copy"), arm.bundle.sha256
    weights = load_residual(folder, base)
    assert weights["joints"].actor.run({}).tolist() == [0, -1, 0, 0, 0, 0]
    (checkpoint,) = (folder / "checkpoints").iterdir()
    (episode,) = Checkpoint(checkpoint, weights["task"].provenance, 1000).load_episodes()
    step = {name: rows[0] for name, rows in episode.steps.items()}
    assert weights["task"].actor.run(step).shape == (4,)
    progress = LearningProgress(folder, {x: weights[x].provenance for x in ("task", "joints")})
    assert (progress.seconds, progress.episodes, progress.successes) == (12.5, 3, 2)


def test_the_stored_fault_delay_and_live_policy_load(arm):
    fault = FaultStore(STORED / "guard.yaml", pytest.fail).load()
    assert fault == Fault(Reason.overspeed, 4.1, 4, "elbow")
    assert schema.load(STORED / "delay.yaml", restart_stores.StoredDelay).delay == 0.04
    last_live = LivePolicyStore(STORED / "live.yaml", pytest.fail).previous
    assert last_live.fingerprint == arm.bundle.fingerprint


def test_a_site_and_a_recipe_are_read(arm):
    assert load_site(STORED / "site.yaml", arm.model.joints).goal_noise
    assert schema.load(STORED / "recipe.yaml", Recipe).steps == 250000


@pytest.mark.parametrize("name", ["run.yaml", "setup/deployment.yaml", "setup/bundle/policy.yaml"])
def test_a_later_format_is_refused_with_the_advice_to_upgrade(cli, tmp_path, name):
    file = shutil.copytree(STORED / "walker", tmp_path / "run") / name
    file.write_text(file.read_text().replace("format: 1", "format: 2"))
    assert_refused(cli("replay", tmp_path / "run"), file.name, "pgrade")


def copy_with_changed_pages(sample, folder, change):
    """Copy a recorded run, and let `change` edit each parsed page of its journals."""

    def change_message(topic, _, message):
        if topic.endswith("/journal"):
            change(page := json.loads(message.data))
            message.data = json.dumps(page)

    run = shutil.copytree(sample, folder / "run")
    rewrite_bag(bag_file(run), change_message)
    return run


def test_a_later_journal_is_refused_with_the_advice_to_upgrade(cli, tmp_path):
    run = copy_with_changed_pages(STORED / "walker", tmp_path, lambda page: page.update(format=5))
    assert_refused(cli("replay", run), "format 5", "pgrade")


@pytest.mark.parametrize(
    ("beside", "signal"),
    [("tick", {"tick": "x"}), ("tick", {"setpoint": []}), ("command", {"fault": "x"})],
    ids=str,
)
def test_a_damaged_output_in_a_journal_gets_one_message(cli, tmp_path, beside, signal):
    def damage(page):
        for *_, output in page["events"]:
            if output and beside in output:
                output.update(signal)

    run = copy_with_changed_pages(STORED / "insertion", tmp_path, damage)
    assert_refused(cli("replay", run), "Copy the run again")
    assert_refused(cli("replay", run, "--csv", tmp_path / "targets.csv"), "Copy the run again")


def test_a_page_with_an_impossible_number_gets_one_message(cli, tmp_path):
    run = copy_with_changed_pages(STORED / "walker", tmp_path, lambda page: page.update(page=1e999))
    assert_refused(cli("replay", run), "it is damaged")


def test_a_later_residual_is_not_taken_for_a_damaged_one(arm, tmp_path):
    file = shutil.copytree(STORED / "residual", tmp_path / "copy") / "residual.yaml"
    file.write_text(file.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(NewerFormatError):
        load_residual(file.parent, arm.bundle.sha256)
