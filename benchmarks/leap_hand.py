"""Compares how often a LEAP hand turns a cube in `eval` and in a plain MuJoCo loop.

.venv/bin/python benchmarks/leap_hand.py FOLDER [--trials 57] [--seed 0]

FOLDER has MuJoCo Playground's policy.onnx and scene.xml. Both loops get the same goals.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
import yaml

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.packages import shipped_config
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.evaluation import run_trials
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import load_site
from sim2real_ros.sim.statistics import Trial

ATTEMPT_S = 10
TOLERANCE_RAD = 0.2
TIMESTEP_S = 0.002
STEPS_PER_CHECK = 5  # as often as `eval` looks at the cube
CHECKS_PER_TICK = 5
JOINTS = 16


def write_deployment(source: Path, folder: Path) -> Path:
    """Import the policy from its description alone, and give it a task and a scene."""
    scene, spec = source / "scene.xml", shipped_config("policies/playground_leap_reorient.yaml")
    options = [source / "policy.onnx", "--robot", scene, "--spec", spec, "-o", folder / "bundle"]
    command = [sys.executable, "-m", "sim2real_ros.cli.main", "import", *map(str, options)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    deployment = {
        "format": 1,
        "robot": {"model": str(scene)},
        "policy": "bundle",
        "sensors": {"cube": {"kind": "pose", "topic": "/cube_pose"}},
        "task": {"kind": "episode", "seconds": ATTEMPT_S},
        "scene": {
            "keyframe": "home",
            "sensors": {"cube": {"body": "cube"}, "pose": {"body": "goal"}},
            "reset": {"goal": {"orientation": "random"}},
            "success": {"body": "cube", "aligned_with": "goal", "angle": TOLERANCE_RAD, "hold": 0},
        },
    }
    (path := folder / "leap.yaml").write_text(yaml.safe_dump(deployment))
    return path


def evaluated_trials(deployment: Path, seed: int) -> Iterator[tuple[Trial, Vector]]:
    """Yield the trials of `eval` on the nominal site, each with its goal's rotation matrix."""
    loaded, goal = load_deployment(deployment), np.eye(3)

    def watch_goal(run: LockstepRunner, elapsed: float) -> None:
        def on_tick(tick: object) -> None:
            if run.policy.task.busy:
                goal[:] = run.robot.physics.body_pose("goal").rotation

        run.on_tick = on_tick

    site = load_site(shipped_config("sites/nominal.yaml"), loaded.model.joints)
    for trial, _ in run_trials(loaded, site, SeedPurpose.EVALUATION.seed(seed), watch_goal):
        yield trial, goal.copy()


class PlainLoop:
    """The policy on the scene's own actuators and solver, with none of this package's code."""

    def __init__(self, source: Path) -> None:
        self._model = mujoco.MjModel.from_xml_path(str(source / "scene.xml"))
        self._model.opt.timestep = TIMESTEP_S
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(source / "policy.onnx", options)

    def turns_to(self, goal: Vector) -> bool:
        """Return whether the cube reaches this rotation (3, 3) in time."""
        model, data = self._model, mujoco.MjData(self._model)
        mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_forward(model, data)
        cube, action = data.body("cube"), np.zeros(JOINTS)
        name, position = self._session.get_inputs()[0].name, data.qpos[:JOINTS]
        for check in range(round(ATTEMPT_S / TIMESTEP_S / STEPS_PER_CHECK)):
            error = cube.xmat.reshape(3, 3) @ goal.T
            if np.trace(error) > 1 + 2 * np.cos(TOLERANCE_RAD):
                return True
            if check % CHECKS_PER_TICK == 0:
                offset = data.site("grasp_site").xpos - cube.xpos
                observation = np.r_[position, position - data.ctrl, offset, error[1:].flat, action]
                inputs = {name: observation[None].astype(np.float32)}
                action = self._session.run(None, inputs)[0][0]
                data.ctrl[:] = np.clip(data.ctrl + 0.5 * action, *model.actuator_ctrlrange.T)
            mujoco.mj_step(model, data, STEPS_PER_CHECK)
        return False


def main() -> None:
    """Print each pair of trials, and then the two counts with their ratio's 95% interval."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=57)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    source, pairs = options.folder.absolute(), []
    plain = PlainLoop(source)
    with tempfile.TemporaryDirectory() as scratch:
        trials = evaluated_trials(write_deployment(source, Path(scratch)), options.seed)
        for trial, goal in itertools.islice(trials, options.trials):
            pairs.append((trial.success, plain.turns_to(goal)))
            print(f"eval {trial.fault or trial.success}, plain loop {pairs[-1][1]}", flush=True)
    evaluated, bare = np.sum(pairs, axis=0)
    resampled = np.random.default_rng(0).choice(pairs, (10_000, len(pairs))).sum(axis=1)
    low, high = np.percentile(resampled[:, 0] / np.maximum(resampled[:, 1], 1), (2.5, 97.5))
    print(f"Of {len(pairs)} goals, eval reached {evaluated} and the plain loop {bare}.")
    print(f"Ratio: {evaluated / max(bare, 1):.2f} (95%: {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
