import shutil

import numpy as np
import pytest
from policies import HOME
from recordings import DELAYED_SITE, record, run_replay, swaying_arm
from swap_helpers import IMPEDANCE, STIFF, LateSession, reordered, scaled
from swaps.variants import spoiled, variant

from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.runtime.policy_loading import load_candidate


def swap(folder, late=()):
    def do(run):
        seat = load_candidate(run.loaded, bundle := load_bundle(folder))
        LateSession(seat, late)
        run._recorder.archive_bundle(bundle)
        run.send_to_policy("swap", seat)

    return do


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its last policy turns to NaN after its probation, and so ends in a fault."""
    folder = tmp_path_factory.mktemp("swaps")
    keys = {"swap": {"probation": 2}, "record": {"before": 0, "after": 0.5}}
    deployment, own = swaying_arm(folder, **IMPEDANCE, **keys), folder / "bundle"
    stiff = reordered(variant(own, "stiff", gains=STIFF, rate=25), [5, 4, 3, 2, 1, 0])
    steps = {
        2: swap(stiff, late=[3, 30]),
        4: swap(variant(own, "far", default_position=(HOME + 0.6).tolist())),
        5: swap(variant(own, "nan", spoiled(60, offset=np.nan))),
        7: lambda run: run.send_to_guard("limits", {"velocity": 1.5}),
        8: swap(variant(own, "small", action=scaled(0.8))),
        9: lambda run: run.send_to_policy("rollback"),
        10: lambda run: run.send_to_policy("settings", {"delay": 0.035}),
        13: swap(variant(own, "doomed", spoiled(200, offset=np.nan))),
    }
    return record(deployment, 18, steps, **DELAYED_SITE)


def test_a_run_with_swaps_replays_identically_and_tells_of_them(cli, run):
    result = run_replay(cli, run)
    assert (result["identical"], result["gaps"], result["skipped_ticks"]) == (True, [], 0)
    told = " ".join(each["event"] for each in result["timeline"])
    for words in ("stiff is live.", "far was refused", "nan was rolled back", "is live again"):
        assert words in told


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


def test_another_policy_stands_in_for_all_that_were_live(cli, run, tmp_path):
    assert run_replay(cli, next(run.glob("incidents/*")), "--csv", tmp_path / "own.csv")[
        "identical"
    ]
    result = run_replay(cli, run, "--policy", run.parents[1] / "bundle", status=1)
    assert 2.5 < result["first_divergence"]["time_s"] < 2.8


def test_a_bundle_that_was_not_copied_leaves_a_gap(cli, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    shutil.rmtree(copy / "setup/swapped" / load_bundle(run.parents[1] / "far").fingerprint)
    result = run_replay(cli, copy)
    assert (result["identical"], len(result["gaps"])) == (True, 1)
    assert any("is missing from" in each["event"] for each in result["timeline"])
