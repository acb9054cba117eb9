"""The manual's examples: the plug-ins of docs/plugins.md on an arm, and the scripts of api.md."""

import re
import sys
from unittest import mock

import numpy as np
from helpers import ROOT, merged
from policies import arm_spec, linear, write, write_bundle, write_deployment, write_entry_points

ENTRY_POINTS = """
[sim2real_ros.sensors]
acme.rangefinder = rangefinder:Rangefinder
[sim2real_ros.terms]
acme.distance = rangefinder:Distance
[sim2real_ros.tasks]
acme.approach = approach:ApproachSection
[sim2real_ros.scenes]
acme.approach = approach_scene:ApproachScene
"""


def manual_example(page, name):
    """Return the Python example that follows a file's name on a page of the manual."""
    manual = (ROOT / "docs" / page).read_text()
    return re.search(rf"`{name}`.*?```python\n(.*?)```", manual, re.S)[1]


def run_manual_script(name, *arguments):
    """Run a script of docs/api.md in this process, and return its variables."""
    variables = {}
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        exec(manual_example("api.md", name), variables)
    return variables


def install_manual_plugins(folder):
    """Write each example as the file that the manual names, and return the folder to import."""
    for name in ("rangefinder.py", "approach.py", "approach_scene.py"):
        write(folder / name, manual_example("plugins.md", name))
    write_entry_points(folder, "acme", ENTRY_POINTS)
    return folder


def approaching_arm(folder, **keys):
    """Write a deployment whose policy lowers the tool until the rangefinder reads 0.035 m."""
    observations = ["joint_position_relative", {"term": "acme.distance", "source": "down"}]
    weights, bias = np.zeros((6, 7)), np.zeros(6)
    weights[1, [1, 6]] = 1, 0.3
    bias[1] = -0.3 * 0.035
    write_bundle(folder / "bundle", arm_spec(observations=observations), linear(weights, bias))
    sensor = {"kind": "acme.rangefinder", "topic": "/range", "timeout": 0.2, "table_height": 0.02}
    task = {"kind": "acme.approach", "seconds": 4, "distance": 0.04}
    defaults = {"sensors": {"down": sensor}, "task": task, "latency": {"delay": 0}}
    return write_deployment(folder, **merged(defaults, keys))
