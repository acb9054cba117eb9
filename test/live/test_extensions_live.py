"""The manual's own sensor, task and scene in a live graph."""

import json

import pytest
from extensions import approaching_arm, install_manual_plugins
from live_graph import LIMITS, sim2real
from policies import write

from sim2real_ros.ros import topics

pytestmark = pytest.mark.live


def test_they_run_over_dds_and_the_run_replays(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(install_manual_plugins(tmp_path / "site")), prepend=":")
    keys = {"limits": LIMITS, "record": {"dir": "runs"}}
    site = write(tmp_path / "noisy.yaml", {"format": 1, "sensor_noise": 1})
    graph = start("up", approaching_arm(tmp_path, **keys), "--site", site, "--autostart")
    outcomes = graph.collect(topics.OUTCOME)
    graph.until(lambda: outcomes)
    assert graph.end() == 0
    assert json.loads(outcomes[0].data)["success"]
    replay = json.loads(sim2real("replay", tmp_path / "runs", "--json").stdout)
    assert replay["identical"], replay["first_divergence"]
    assert replay["ticks"] > 20
