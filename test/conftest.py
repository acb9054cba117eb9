"""Fixtures and options for all tests."""

import os
import sys
from pathlib import Path

import pytest
import yaml
from helpers import CONFIG, merged
from hypothesis import settings

from sim2real_ros.cli.main import main
from sim2real_ros.config.loaded import load_deployment

# Before any test can start ROS: DDS stays on this machine, and garbled fields raise.
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_PYTHON_CHECK_FIELDS="1")

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

# `--core` runs the tests whose results depend on a library's version: these whole files,
CORE_FILES = {
    *("test_cdr", "test_formats", "test_graphs", "test_images", "test_joint_mapping", "test_model"),
    *("test_providers", "test_recorder", "test_robot_files", "test_sensor_kinds"),
    *("test_sim_robot", "test_snapshots", "test_terms", "test_weights", "test_yaml"),
}
# and the tests of these files that are marked `core`.
PARTLY_CORE_FILES = {"test_drivers", "test_graph", "test_replay"}


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="only the core and live tests")


def pytest_ignore_collect(collection_path, config):
    """Under `--core`, do not even import the other files, since some need PyTorch."""
    is_core = collection_path.stem in CORE_FILES | PARTLY_CORE_FILES
    if config.getoption("--core") and collection_path.match("test_*.py") and not is_core:
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--core"):
        items[:] = [
            item
            for item in items
            if item.get_closest_marker("core") or item.path.stem in CORE_FILES
        ]


@pytest.fixture(autouse=True)
def _private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.fixture(scope="session")
def loaded():
    return load_deployment(CONFIG / "insertion.yaml")


@pytest.fixture
def deployment(tmp_path):
    """A function that writes the shipped deployment with changed keys, and returns its path."""

    def write(**changes):
        data = yaml.safe_load((CONFIG / "insertion.yaml").read_text())
        data["robot"]["model"] = str(CONFIG / data["robot"]["model"])
        data["policy"] = str(CONFIG / data["policy"])
        path = tmp_path / "deployment.yaml"
        path.write_text(yaml.safe_dump(merged(data, changes)))
        return path

    return write


@pytest.fixture
def cli(monkeypatch, capsys):
    """A function that runs sim2real in this process, and returns its status, stdout and stderr."""

    def run(*arguments: str | Path):
        monkeypatch.setattr(sys, "argv", ["sim2real", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        captured = capsys.readouterr()
        return ended.value.code, captured.out, captured.err

    return run
