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

# What `--core` runs: the tests that lean on a library's version, and in `PARTLY_CORE` those marked.
CORE = (
    *("cell", "formats", "graphs", "images", "model", "providers", "recorder", "robot_files"),
    *("terms", "weights", "wire", "wiring", "yaml"),
)
PARTLY_CORE = ("replay", "drivers", "graph")


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="only the core and live tests")


def pytest_ignore_collect(collection_path, config):
    other = (
        collection_path.match("test_*.py") and collection_path.stem[5:] not in CORE + PARTLY_CORE
    )
    return (config.getoption("--core") and other) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--core"):
        items[:] = [x for x in items if x.get_closest_marker("core") or x.path.stem[5:] in CORE]


@pytest.fixture(autouse=True)
def _private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.fixture(scope="session")
def loaded():
    return load_deployment(CONFIG / "insertion.yaml")


@pytest.fixture
def deployment(tmp_path):
    """Writes the shipped deployment with some keys changed, and gives its path."""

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
    """Runs sim2real in this process, and gives its exit status, output and messages."""

    def run(*arguments: str | Path):
        monkeypatch.setattr(sys, "argv", ["sim2real", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        captured = capsys.readouterr()
        return ended.value.code, captured.out, captured.err

    return run
