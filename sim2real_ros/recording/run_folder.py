"""The layout of a run folder, where one run of the graph stores its recording."""

import itertools
import os
import time
from pathlib import Path

from sim2real_ros.core.disk import make_folder

MANIFEST_FILE = "run.yaml"
DIGEST_FILE = "digest.jsonl"
BAG_PATTERN = "bag-[0-9]*"
INCIDENTS_DIR = "incidents"
RESIDUAL_DIR = "residual"
SETUP_DIR = "setup"
# In SETUP_DIR: the deployment, and each swapped-in or shadow bundle under its fingerprint.
DEPLOYMENT_FILE = "deployment.yaml"
SWAPPED_DIR = "swapped"
# The reasons for an incident, with which its folder's name ends.
FAULT_INCIDENT = "fault"
ATTEMPT_INCIDENT = "attempt"
SNAPSHOT_INCIDENT = "snapshot"


def next_bag_folder(run: Path) -> Path:
    """Return the path of the next numbered bag of a run or incident, without creating it."""
    numbers = [bag.name.removeprefix("bag-") for bag in run.glob(BAG_PATTERN)]
    return run / f"bag-{max((int(n) for n in numbers if n.isdecimal()), default=-1) + 1:06}"


def default_record_dir(deployment: Path) -> Path:
    """Return a folder under ROS_HOME, since a deployment may be installed in a read-only place."""
    return Path(os.environ.get("ROS_HOME") or Path.home() / ".ros") / "sim2real" / deployment.stem


def new_run_folder(record_dir: Path) -> Path:
    """Create an empty run folder, named after the current time in UTC."""
    make_folder(record_dir)
    name = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    while True:
        folder = record_dir.absolute() / f"{name}{next(suffixes)}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder
