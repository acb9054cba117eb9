"""The shipped pick, and its tutorial."""

import json
import re
import shlex
import shutil

import numpy as np
import yaml
from helpers import CONFIG, ROOT, shipped_site
from onnx import load, numpy_helper, save

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.sim.evaluation import evaluate

TUTORIAL = (ROOT / "docs" / "pick.md").read_text().partition("## On a Franka")[0]
# Given last, these replace the tutorial's own counts.
SHORTENED = {"eval": ["--episodes", "1"], "gate": ["--max-sites", "1"]}


def never_closing(source, target):
    """Save a copy of the network whose last output, the gripper's, is always positive."""
    model = load(source)
    bias = model.graph.initializer[-1]
    raised = numpy_helper.to_array(bias) + np.float32([0, 0, 0, 0, 100])
    bias.CopyFrom(numpy_helper.from_array(raised, bias.name))
    save(model, target)


def test_the_tutorial_runs_as_it_is_written(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("robots", "scenes"):
        shutil.copytree(CONFIG / folder, folder)
    shutil.copy(CONFIG / "policies" / "pick" / "policy.onnx", ".")
    never_closing("policy.onnx", "retrained.onnx")
    texts = re.findall(r"```yaml\n(.*?)```", TUTORIAL, re.S)
    for name, text in zip(("spec", "pick", "site"), texts, strict=True):
        (tmp_path / f"{name}.yaml").write_text(text)

    results = {}
    for line in re.findall(r"^sim2real (?!up)(.*)", TUTORIAL, re.M):
        command, *arguments = shlex.split(line)
        _, output, errors = cli(command, *arguments, *SHORTENED.get(command, []), "--json")
        assert output, errors
        results.setdefault(command, []).append(json.loads(output))

    assert [(run["successes"], run["faults"]) for run in results["eval"]] == [(1, {}), (1, {})]
    success = results["gate"][0]["suite"]["measures"]["success"]
    assert (success["live"], success["candidate"]) == (1, 0)
    shipped = load_bundle(CONFIG / "policies" / "pick")
    assert load_bundle(tmp_path / "bundle").fingerprint == shipped.fingerprint


def test_the_shipped_pick_lifts_the_cube_on_its_site():
    summary = evaluate(
        load_deployment(CONFIG / "pick.yaml"), shipped_site("pick"), 1, 0, False, False
    )
    assert (summary["successes"], summary["faults"]) == (1, {})


def test_the_franka_is_given_the_terms_and_steps_of_the_shipped_policy():
    franka = (ROOT / "benchmarks" / "picks" / "spec.yaml").read_text()
    spec = yaml.safe_load(franka.replace("finger_joint1", "finger"))
    trained = yaml.safe_load((CONFIG / "recipes" / "pick.yaml").read_text())["policy"]
    spec["action"][0]["joints"] = trained["action"][0]["joints"]
    for key in ("rate", "observations", "action"):
        assert spec[key] == trained[key]
