"""Replay of a recorded run that has swaps, refusals, timeouts and rollbacks."""

import shutil

import numpy as np
import pytest
from policies import HOME
from recordings import DELAYED_SITE, record, run_replay, swaying_arm
from swap_helpers import IMPEDANCE, STIFF, LateSession, reordered, scaled
from swaps.variants import spoiled, variant

from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.runtime.events import RollbackRequested, SettingsChanged, SwapRequested
from sim2real_ros.runtime.guard_events import LimitsChanged
from sim2real_ros.runtime.policy_loading import load_candidate


def swap(folder, late=()):
    """Return a step that swaps in a bundle whose `late` runs time out."""

    def step(run):
        bundle = load_bundle(folder)
        candidate = load_candidate(run.loaded, bundle)
        LateSession(candidate, late)
        run.recorder.archive_bundle(bundle)
        run.send_to_policy(SwapRequested(candidate))

    return step


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A recorded run whose last policy gives NaN after its probation, and so ends in a fault."""
    folder = tmp_path_factory.mktemp("swaps")
    keys = {"swap": {"probation": 2}, "record": {"before": 0, "after": 0.5}}
    deployment = swaying_arm(folder, **IMPEDANCE, **keys)
    first = folder / "bundle"
    stiff = reordered(variant(first, "stiff", gains=STIFF, rate=25), [5, 4, 3, 2, 1, 0])
    steps = {
        2: swap(stiff, late=[3, 30]),
        4: swap(variant(first, "far", default_position=(HOME + 0.6).tolist())),
        5: swap(variant(first, "nan", spoiled(60, offset=np.nan))),
        7: lambda run: run.send_to_guard(LimitsChanged({"velocity": 1.5})),
        8: swap(variant(first, "small", action=scaled(0.8))),
        9: lambda run: run.send_to_policy(RollbackRequested()),
        10: lambda run: run.send_to_policy(SettingsChanged({"delay": 0.035})),
        13: swap(variant(first, "doomed", spoiled(200, offset=np.nan))),
    }
    return record(deployment, 18, steps, **DELAYED_SITE)


def test_a_run_with_swaps_replays_identically_and_lists_them(cli, run):
    result = run_replay(cli, run)
    assert (result["identical"], result["gaps"], result["skipped_ticks"]) == (True, [], 0)
    timeline = " ".join(entry["event"] for entry in result["timeline"])
    for message in ("stiff is live.", "far was refused", "nan was rolled back", "is live again"):
        assert message in timeline


def test_an_incident_starts_from_a_snapshot_with_swapped_policies(cli, run):
    (incident,) = run.glob("incidents/*")
    result = run_replay(cli, incident)
    assert result["identical"]
    assert 100 < result["ticks"] < 300


def test_the_fault_recurs_with_the_swaps_and_not_with_the_first_policy(cli, run):
    (incident,) = run.glob("incidents/*")
    for start in ((run, "--start", "12"), (incident,)):
        assert run_replay(cli, *start, "--resim", status=1)["resim"]["fault"] == "invalid_setpoint"
    first = run_replay(cli, incident, "--resim", "--policy", run.parents[1] / "bundle")
    assert first["resim"]["fault"] is None


def test_a_replacement_policy_replaces_all_that_were_live(cli, run, tmp_path):
    (incident,) = run.glob("incidents/*")
    assert run_replay(cli, incident, "--csv", tmp_path / "recorded.csv")["identical"]
    result = run_replay(cli, run, "--policy", run.parents[1] / "bundle", status=1)
    assert 2.5 < result["first_divergence"]["time_s"] < 2.8


def test_a_bundle_that_was_not_copied_leaves_a_gap(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    shutil.rmtree(copy / "setup/swapped" / load_bundle(run.parents[1] / "far").fingerprint)
    result = run_replay(cli, copy)
    assert (result["identical"], len(result["gaps"])) == (True, 1)
    assert any("is missing from" in entry["event"] for entry in result["timeline"])
