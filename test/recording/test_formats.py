"""What an earlier release stored still opens. docs/compatibility.md says what to do if not."""

import ast
import inspect
import json
import shutil
import textwrap

import pytest
from helpers import ROOT, assert_refused
from recordings import run_replay

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import NewerFormatError
from sim2real_ros.learning.checkpoint import Checkpoint
from sim2real_ros.recording import bag_topics, restart_stores, snapshot
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.recording.restart_stores import FaultStore, LivePolicyStore
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.sim.progress import LearningProgress
from sim2real_ros.sim.site import load_site
from sim2real_ros.tools.report.runs import read_runs
from sim2real_ros.tools.train.recipe import Recipe

STORED = ROOT / "test" / "formats" / "1"
RUNS = ("insertion", "walker", "incident")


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


def stored_attributes(packed, found):
    if isinstance(packed, list) and packed[:1] == ["object"]:
        found.setdefault(packed[1], set()).update(packed[3])
    if isinstance(packed, list | dict):
        for part in packed.values() if isinstance(packed, dict) else packed:
            stored_attributes(part, found)


def needed_attributes(kind):
    """What it sets on itself, and has no default for in its class."""
    names = set(getattr(kind, "__dataclass_fields__", ()))
    for each in (x for x in kind.__mro__ if x.__module__.startswith("sim2real_ros.")):
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(each)))):
            assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if assigned and getattr(node.value, "id", None) == "self":
                names.add(node.attr)
    return {name for name in names if not hasattr(kind, name)}


def test_the_snapshots_have_all_that_their_classes_need_today():
    """A replay would notice only those attributes that it happens to read."""
    found = {}
    for recording in (find_recording(STORED / name) for name in RUNS):
        for page in recording.messages(
            set(map(recording.topic_name, bag_topics.JOURNALS.values()))
        ):
            stored_attributes(json.loads(decode_message(*page[:2]).data)["snapshot"], found)
    classes = snapshot._own_classes()
    missing = {name: needed_attributes(classes[name]) - own for name, own in found.items()}
    assert {name: each for name, each in missing.items() if each} == {}
    assert len(found) > 50


def test_a_digest_is_read():
    runs = read_runs([STORED / "insertion", STORED / "walker"], pytest.fail)
    told = [(x.success, x.fault, x.versions) for run in runs for x in run.episodes]
    assert told == [(False, "estop", (1, 0)), (True, None, (0, 0))]


@pytest.mark.parametrize("name", ["insertion", "walker"])
def test_a_release_still_matches_its_manifest(name):
    loaded = load_deployment(STORED / name / "setup" / "released.yaml")
    assert loaded.deployment.release
    assert not loaded.release_differences


def test_a_residual_and_its_learning_go_on(arm, tmp_path):
    folder, base = shutil.copytree(STORED / "residual", tmp_path / "copy"), arm.bundle.sha256
    weights = load_residual(folder, base)
    assert weights["joints"].actor.run({}).tolist() == [0, -1, 0, 0, 0, 0]
    (checkpoint,) = (folder / "checkpoints").iterdir()
    (episode,) = Checkpoint(checkpoint, weights["task"].provenance, 1000).load_episodes()
    step = {name: rows[0] for name, rows in episode.steps.items()}
    assert weights["task"].actor.run(step).shape == (4,)
    progress = LearningProgress(folder, base, ["rlpd", "tracking"])
    assert (progress.seconds, progress.episodes, progress.successes) == (12.5, 3, 2)


def test_what_a_graph_remembered_is_recalled(arm):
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


def test_a_later_residual_is_not_taken_for_a_damaged_one(arm, tmp_path):
    file = shutil.copytree(STORED / "residual", tmp_path / "copy") / "residual.yaml"
    file.write_text(file.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(NewerFormatError):
        load_residual(file.parent, arm.bundle.sha256)
