"""What the quota may remove, and in which order."""

import os
import shutil
from dataclasses import replace

import pytest
from helpers import ROOT
from policies import write

from sim2real_ros.recording import run_folder
from sim2real_ros.recording.archive import copy_archive, write_archive
from sim2real_ros.recording.bag_writer import BagWriter, Channel
from sim2real_ros.recording.ownership import RunOwner
from sim2real_ros.recording.quota import enforce_quota, remove_oldest

CHANNEL = Channel("/text", "std_msgs/msg/String", "string data")
SECOND = 10**9


def add_bag(folder, second=1):
    bag = BagWriter(run_folder.next_bag_folder(folder))
    bag.write(CHANNEL, b"message", second * SECOND)
    bag.close()
    return bag.folder


def add_incident(run, reason, second=1):
    folder = run / "incidents" / run_folder.incident_name(second * SECOND, 1, reason, "cause")
    copy_archive(run, folder, reason)
    add_bag(folder, second)
    return folder


@pytest.fixture
def new_run(loaded, tmp_path):
    def make(site=None, namespace="/sim2real", deployment=loaded):
        run = run_folder.new_run_folder(tmp_path / "runs")
        write_archive(run, deployment, namespace, site)
        add_bag(run)
        return run

    return make


def remove_all(run):
    enforce_quota(run.parent, RunOwner.of_run(run), 0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def has_bag(run):
    return any(run.glob("bag-*/*.mcap"))


def test_the_runs_of_others_and_a_users_copies_stay(new_run, loaded, tmp_path):
    other_file = replace(loaded, path=write(tmp_path / "other.yaml", "format: 1"))
    others = [new_run(namespace="/arm2"), new_run(deployment=other_file), new_run()]
    manifest = run_folder.read_manifest(others[2]).model_dump() | {"unit": "robot7"}
    write(others[2] / "run.yaml", manifest)
    own = new_run()
    others.append(shutil.copytree(own, own.with_name("20200101-000000")))
    others.append(new_run().rename(own.with_name("good run")))
    before = [contents(run) for run in others]
    remove_all(own)
    assert not has_bag(own)
    assert [contents(run) for run in others] == before


def test_a_users_files_in_a_run_stay_and_do_not_count(new_run):
    run = new_run()
    plain, annotated, edited = (add_incident(run, "attempt", second) for second in (1, 2, 3))
    kept = [
        write(run / "bag-000000" / "notes.txt", "mine"),
        write(run / "bag-000000" / "filtered.mcap", "mine"),
        write(run / "bag-000007" / "bag_0.mcap", "mine"),
        shutil.copytree(run / "bag-000000", run / "bag-000008") / "bag_0.mcap",
        write(annotated / "photo.jpg", "mine"),
        write(edited / "setup" / "deployment.yaml", "edited"),
    ]
    os.truncate(kept[1], 11 * 10**9)
    assert enforce_quota(run.parent, RunOwner.of_run(run), 10**7) < 10**7
    assert plain.exists()
    remove_all(run)
    assert [path for path in kept if not path.exists()] == []
    assert not (run / "bag-000000" / "bag_0.mcap").exists()
    assert not plain.exists()


def test_a_simulation_removes_no_real_run_and_gives_way_to_one_first(new_run):
    real, simulated = new_run(), new_run("nominal")
    remove_all(simulated)
    assert (has_bag(real), has_bag(simulated)) == (True, False)
    add_bag(simulated)
    assert remove_oldest(real.parent, RunOwner.of_run(real))
    assert (has_bag(real), has_bag(simulated)) == (True, False)


def test_the_oldest_go_first_after_the_clock_was_set_to_1970(new_run, monkeypatch):
    runs = [new_run()]
    for second in (500, 20):
        monkeypatch.setattr(run_folder.time, "time_ns", lambda second=second: second * SECOND)
        runs.append(new_run())
        for path in runs[-1].rglob("*"):
            os.utime(path, (second, second))
    assert sorted(runs) == runs[::-1]
    for removed in (1, 2, 3):
        assert remove_oldest(runs[0].parent, RunOwner.of_run(runs[-1]))
        assert [has_bag(run) for run in runs] == [False] * removed + [True] * (3 - removed)


def test_a_run_of_0_1_0_is_removed_only_by_a_deployment_with_its_set_up(tmp_path):
    old, new = (tmp_path / f"2026010{day}-000000" for day in (1, 2))
    for run in (old, new):
        shutil.copytree(ROOT / "test/formats/1/reach", run)
    run_folder.write_origin(new, tmp_path / "robot.yaml")
    description = new / "setup" / "deployment.yaml"
    same = description.read_text()
    write(description, "format: 1\npolicy: another\n")
    remove_all(new)
    assert has_bag(old)
    write(description, same)
    remove_all(new)
    assert not has_bag(old)
