"""Which folders a deployment writes to, and that its latched fault is neither shared nor lost."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from policies import write

from sim2real_ros.recording.archive import write_archive
from sim2real_ros.recording.record_dir import claim_record_folders, find_record_dir
from sim2real_ros.recording.restart_stores import read_fault

OVERSPEED = "format: 1\nfault: overspeed\n"
CLEAN = "format: 1\n"


@pytest.fixture
def at(loaded, tmp_path):
    """A function that returns the shipped deployment as if it were loaded from another file."""

    def place(name, text="format: 1", record_dir=None):
        record = loaded.deployment.record.model_copy(update={"dir": record_dir})
        deployment = loaded.deployment.model_copy(update={"record": record})
        path = tmp_path / name
        return replace(
            loaded, path=path if text is None else write(path, text), deployment=deployment
        )

    return place


def latch(deployment, text=OVERSPEED, name="guard.yaml"):
    write(claim_record_folders(deployment).stores / name, text)


def fault_at_start(deployment, name="guard.yaml"):
    fault = read_fault(claim_record_folders(deployment).stores / name)
    return fault and fault.reason.name


@pytest.mark.parametrize("stated", [False, True])
def test_two_deployments_of_one_name_neither_see_nor_clear_each_others_fault(at, tmp_path, stated):
    shared = tmp_path / "shared" if stated else None
    left, right = (at(f"{cell}/robot.yaml", record_dir=shared) for cell in ("left", "right"))
    latch(left)
    assert fault_at_start(right) is None
    latch(right, CLEAN)
    assert fault_at_start(left) == "overspeed"
    runs = [claim_record_folders(deployment).runs for deployment in (left, right)]
    assert runs == [find_record_dir(left), find_record_dir(right)]
    default = tmp_path / "ros" / "sim2real" / "robot"
    assert runs == ([shared, shared] if stated else [default, default.with_name("robot-2")])


@pytest.mark.parametrize("stated", [False, True])
def test_each_deployment_that_shared_a_folder_of_0_1_0_finds_its_fault_once(at, tmp_path, stated):
    old = tmp_path / "shared" if stated else tmp_path / "ros" / "sim2real" / "robot"
    old.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "formats/1/guard.yaml", old)
    stored = read_fault(old / "guard.yaml").reason.name
    for cell in ("left", "right"):
        deployment = at(f"{cell}/robot.yaml", record_dir=old if stated else None)
        assert fault_at_start(deployment) == stored
        assert fault_at_start(deployment, "guard.sim.yaml") is None
        latch(deployment, CLEAN)
        assert fault_at_start(deployment) is None


def test_the_second_deployment_of_a_name_finds_what_it_learned_with_0_1_0(at, tmp_path):
    old, second = tmp_path / "ros" / "sim2real" / "robot", at("right/robot.yaml")
    write_archive(old / "20260101-000000", second, "/sim2real", None)
    (old / "20260101-000000" / "origin.yaml").unlink()
    write(old / "learning" / "state", "learned")
    claim_record_folders(at("left/robot.yaml"))
    assert (claim_record_folders(second).stores / "learning" / "state").read_text() == "learned"


@pytest.mark.parametrize(
    ("name", "text", "record_dir"),
    [
        ("cell/robot.yaml", "edited", None),
        ("moved/robot.yaml", "original", None),
        ("moved/renamed.yaml", "original", None),
        ("moved/robot.yaml", "edited", None),
        ("moved/renamed.yaml", "edited", None),
        ("cell/robot.yaml", "edited", "elsewhere"),
        ("moved/renamed.yaml", "edited", "elsewhere"),
    ],
)
@pytest.mark.parametrize("first_dir", [None, "records"])
def test_a_fault_follows_an_edited_or_moved_file(at, tmp_path, first_dir, name, text, record_dir):
    before = at("cell/robot.yaml", "original", first_dir and tmp_path / first_dir)
    latch(before, name="guard-arm2.yaml")
    before.path.unlink()
    after = at(name, text, record_dir and tmp_path / record_dir)
    assert fault_at_start(after, "guard-arm2.yaml") == "overspeed"
    latch(after, CLEAN, "guard-arm2.yaml")
    assert fault_at_start(after, "guard-arm2.yaml") is None


def test_a_fault_follows_a_link_that_is_pointed_at_the_next_version(at, tmp_path):
    at("v1/robot.yaml", "first")
    at("v2/robot.yaml", "second")
    (tmp_path / "current").symlink_to("v1")
    latch(at("current/robot.yaml", None))
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("v2")
    assert fault_at_start(at("current/robot.yaml", None)) == "overspeed"
    assert fault_at_start(at("v2/robot.yaml", None)) == "overspeed"
