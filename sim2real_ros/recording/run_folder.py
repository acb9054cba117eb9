"""The folder that one run of the graph writes to."""

import itertools
import os
import time
from pathlib import Path

from sim2real_ros.core.disk import make_folder

MANIFEST_FILE, SETUP_DIR, DEPLOYMENT_FILE = "run.yaml", "setup", "deployment.yaml"
DIGEST_FILE = "digest.jsonl"
# Below SETUP: each bundle that was swapped in or was a shadow, by its fingerprint.
SWAPPED_DIR = "swapped"
BAG_PATTERN, INCIDENTS_DIR, RESIDUAL_DIR = "bag-[0-9]*", "incidents", "residual"
# The reasons for an incident.
FAULT_INCIDENT, ATTEMPT_INCIDENT, SNAPSHOT_INCIDENT = "fault", "attempt", "snapshot"


def next_bag_folder(run: Path) -> Path:
    """The next one's."""
    numbers = [bag.name.removeprefix("bag-") for bag in run.glob(BAG_PATTERN)]
    return run / f"bag-{max((int(n) for n in numbers if n.isdecimal()), default=-1) + 1:06}"


def default_record_dir(deployment: Path) -> Path:
    """Not beside the deployment, which may be installed where nobody can write."""
    return Path(os.environ.get("ROS_HOME") or Path.home() / ".ros") / "sim2real" / deployment.stem


def new_run_folder(record_dir: Path) -> Path:
    """Named after the time in UTC."""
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
