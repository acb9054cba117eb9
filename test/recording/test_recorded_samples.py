"""Every recording in test/formats replays, and opens in every tool."""

import json
import shutil
from collections import defaultdict

import pytest
from helpers import CONFIG, ROOT
from recordings import run_replay
from states import assert_snapshots_match_the_replay, has_same_libraries

from sim2real_ros import __version__
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording.migration import format_3, format_4
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.tools.identify.log import read_run
from sim2real_ros.tools.replay import session

FORMATS = ROOT / "test" / "formats"
# What the release that recorded each sample replays of it: ticks, commands, skipped ticks, fault.
SAMPLES = {
    "1/camera": (80, 79, 0, "estop"),
    "1/faults": (481, 1026, 0, "guard_error"),
    "1/faults_incident": (270, 588, 27, "guard_error"),
    "1/hindsight": (123, 123, 0, "estop"),
    "1/hindsight_incident": (96, 97, 23, "estop"),
    "1/incident": (189, 187, 0, "estop"),
    "1/insertion": (48, 48, 0, "estop"),
    "1/live": (449, 326, 40, "silent_guard"),
    "1/live_incident": (122, 66, 41, "silent_guard"),
    "1/plugin_incident": (278, 64, 22, "estop"),
    "1/quadruped": (412, 449, 0, "stale_imu"),
    "1/quadruped_incident": (260, 246, 26, "stale_imu"),
    "1/reach": (100, 99, 0, None),
    "1/reach_episodes": (121, 121, 0, None),
    "1/rlpd": (431, 431, 0, "estop"),
    "1/search": (253, 252, 0, "estop"),
    "1/search_incident": (97, 45, 23, "estop"),
    "1/swaps": (608, 607, 0, "invalid_setpoint"),
    "1/swaps_incident": (258, 256, 17, "invalid_setpoint"),
    "1/tracking_incident": (264, 265, 37, "estop"),
    "1/walker": (70, 169, 0, None),
    "2/insertion": (60, 59, 0, "estop"),
    "2/plugin_incident": (105, 106, 5, "estop"),
    "2/swap": (150, 149, 0, None),
    "2/walker": (80, 79, 0, None),
    "3/effort_incident": (136, 137, 6, "estop"),
    "3/insertion": (60, 59, 0, "estop"),
    "3/swap": (150, 149, 0, None),
    "3/walker": (80, 79, 0, None),
    "4/insertion": (55, 55, 0, "estop"),
    "4/swap": (150, 149, 0, None),
}
# The samples in which today's release acts differently: the node, the signal and the time (s).
CORRECTED = {
    # The exiting guard repeated a finished stop, with no joint state to show where the robot was.
    "1/live": ("guard", "command", 14.151),
    # An insertion that reaches its depth now goes on to check its seat.
    "1/hindsight": ("policy", "phase", 2.198),
    "1/hindsight_incident": ("policy", "phase", 3.65),
    "2/insertion": ("policy", "setpoint", 2.306),
    "3/insertion": ("policy", "setpoint", 2.306),
    # The policy that gave NaN had hardly moved, so it is still on probation and is rolled back.
    "1/swaps": ("policy", "policy", 15.008),
    "1/swaps_incident": ("policy", "policy", 5.5),
}
# The policy's pages whose snapshots follow a check of the seat, or a probation that now goes on.
CORRECTED_PAGES = {
    "1/hindsight": (21, 49),
    "1/hindsight_incident": (90,),
    "1/live": (82,),
    "1/live_incident": (82,),
    "1/swaps": (54, 107, 164),
    "1/swaps_incident": (164,),
    "2/insertion": (25,),
    "3/insertion": (25,),
}
# Probation now counts only the time of motion, and always compares. Its messages say so.
PROBATION = {
    "probation": ("max_difference", "seconds_left"),
    "swap_manager": ("log_messages", "refusal"),
}
# Format 3's samples were recorded while only robots that take efforts kept these up to date.
LEARNED_ONLY_FOR_EFFORTS = {"stuck_encoder_detector": ("change", "changed_at", "last", "noise")}
# In them, the target of a moving joint was its command, and not the one that it had reached.
REACHED_TARGET = {"dead_joint_detector": ("target",)}
# For each format, the attributes that its samples lack, or hold with another meaning.
NOT_COMPARED = {
    "1": [format_3.ADDED, format_4.ADDED, PROBATION],
    "2": [format_3.ADDED, format_4.ADDED, PROBATION],
    "3": [LEARNED_ONLY_FOR_EFFORTS, REACHED_TARGET, format_4.ADDED, PROBATION],
    "4": [],
}
each_sample = pytest.mark.parametrize("name", SAMPLES)


@pytest.fixture(autouse=True)
def _installed_plugins(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    for package in FORMATS.glob("*/plugin_package"):
        monkeypatch.syspath_prepend(package)


@pytest.fixture
def _short_simulations(monkeypatch):
    # Long enough to start before the 2 s for which the guard of `live` is frozen.
    monkeypatch.setattr(session, "_SIMULATED_SECONDS", 2.5)


def run_json(cli, *arguments):
    """Run a command that may report a failure, but must not refuse its input."""
    status, output, messages = cli(*arguments, "--json")
    assert status in (0, 1), messages
    return json.loads(output)


def test_every_sample_is_listed():
    folders = {str(path.parent.relative_to(FORMATS)) for path in FORMATS.glob("*/*/run.yaml")}
    assert folders == set(SAMPLES)


@each_sample
@pytest.mark.usefixtures("_short_simulations")
def test_it_replays_and_is_simulated_again(cli, name):
    result = run_json(cli, "replay", FORMATS / name, "--resim")
    first = result["first_divergence"]
    assert (first and (first["node"], first["signal"], first["time_s"])) == CORRECTED.get(name)
    by_release = name in CORRECTED and result["release"] != __version__
    assert (result["differs_by_release"], result["gaps"]) == (by_release, [])
    if has_same_libraries(find_recording(FORMATS / name)) and name not in CORRECTED:
        assert result["max_error"] == 0
    counts = result["ticks"], result["commands"], result["skipped_ticks"]
    assert (*counts, (result["fault"] or {}).get("reason")) == SAMPLES[name]
    assert result["resim"]["seconds"] > 0


@each_sample
def test_each_stored_snapshot_equals_the_recomputed_state(name):
    skipped = defaultdict(list)
    for table in NOT_COMPARED[name.split("/")[0]]:
        for kind, attributes in table.items():
            skipped[kind] += attributes
    corrected = CORRECTED_PAGES.get(name, ())
    compared = assert_snapshots_match_the_replay(FORMATS / name, skipped, corrected)
    assert compared + len(corrected) >= 4


@each_sample
def test_a_copy_of_its_policy_differs_only_if_another_was_swapped_in(cli, tmp_path, name):
    setup = shutil.copytree(FORMATS / name / "setup", tmp_path / "setup")
    differs = (setup / "swapped").exists() or name in CORRECTED
    # This sample swaps in the same model, whose blend changes only the last bits. The replay of
    # another release's run has a tolerance, and does not see those.
    if name == "1/search":
        differs = False
    result = run_replay(cli, FORMATS / name, "--policy", setup / "bundle", status=int(differs))
    assert (result["ticks"], result["identical"]) == (SAMPLES[name][0], not differs)


@each_sample
def test_identify_reads_its_commands_and_joint_states(name):
    recording = find_recording(FORMATS / name)
    log = read_run(recording, load_deployment(recording.deployment), 0, 120)
    assert len(log.samples) > 100
    # It reads only the commands that had the bundle's own gains, which are few after a swap.
    assert len(log.sent) > (0 if recording.swapped_dir.exists() else 10)


def test_identify_fits_the_payload_of_a_mid_run_incident(cli, tmp_path):
    result = run_json(cli, "identify", FORMATS / "1/tracking_incident", "-o", tmp_path / "site")
    assert result["site"]["payload"] == pytest.approx(3, abs=0.5)


def test_report_reads_every_sample(cli, tmp_path):
    folders = [FORMATS / name for name in SAMPLES]
    result = run_json(cli, "report", *folders, "--episodes", 0, "-o", tmp_path / "report.html")
    assert (result["runs"], result["warnings"]) == (len(SAMPLES), [])
    assert result["faults"].keys() >= {fault for *_, fault in SAMPLES.values() if fault}


@pytest.mark.usefixtures("_short_simulations")
def test_gate_reads_every_sample_and_simulates_an_incident_again(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [word for name in SAMPLES for word in ("--runs", FORMATS / name)]
    live = FORMATS / "1/search_incident/setup/deployment.yaml"
    options = ("--live", live, "--max-sites", 1, *runs)
    result = run_json(cli, "gate", CONFIG / "policies" / "insertion", *options)
    outcomes = {x["incident"]: (x["live"], x["candidate"]) for x in result["incidents"]}
    faults = ("1/search_incident", "1/hindsight_incident")
    assert outcomes == {str(FORMATS / name): ("estop", "estop") for name in faults}
    assert not [warning for warning in result["warnings"] if "left out" in warning]
