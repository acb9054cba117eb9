"""Installs the sensor, task and scene that docs/plugins.md shows, and deploys them on an arm."""

import re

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


def install_manual_plugins(folder):
    """Write each example as the file that the manual names, and return the folder to import."""
    manual = (ROOT / "docs" / "plugins.md").read_text()
    for name in ("rangefinder.py", "approach.py", "approach_scene.py"):
        write(folder / name, re.search(rf"`{name}`.*?```python\n(.*?)```", manual, re.S)[1])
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
