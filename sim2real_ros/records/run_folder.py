"""The folder that one run of the graph writes to."""

import itertools
import os
import time
from pathlib import Path

from sim2real_ros.files.disk import make_folder

BAG, RESIDUAL = "bag", "residual"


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
