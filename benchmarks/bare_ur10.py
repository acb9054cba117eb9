"""The UR10 policy in a bare MuJoCo loop, on the goals of benchmarks/policies.py.

.venv/bin/python benchmarks/bare_ur10.py FOLDER/isaaclab_ur10_reach

None of the runtime's terms, guard or simulator is used, so the error is the policy's own.
"""

import sys
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
import yaml

from sim2real_ros.core.packages import shipped_config
from sim2real_ros.policy.commands import PoseRanges
from sim2real_ros.sim.sim_robot import SeedPurpose

GOALS = 100
RATE_HZ = 30
REACH_SECONDS = 4
SETTLE_SECONDS = 1.5


def error(model: mujoco.MjModel, policy: onnxruntime.InferenceSession, goal: np.ndarray) -> float:
    """Reach for a goal (x, y, z, qw, qx, qy, qz). Return the last second's mean error, in m."""
    data, action, errors = mujoco.MjData(model), np.zeros(6), []
    mujoco.mj_resetDataKeyframe(model, data, 0)
    home = data.qpos.copy()
    mujoco.mj_step(model, data, round(SETTLE_SECONDS / model.opt.timestep))
    for _ in range(REACH_SECONDS * RATE_HZ):
        observation = np.r_[data.qpos - home, data.qvel, goal, action].astype(np.float32)
        action = policy.run(None, {"obs": observation[None]})[0][0]
        data.ctrl = home + 0.5 * action
        mujoco.mj_step(model, data, round(1 / RATE_HZ / model.opt.timestep))
        errors.append(np.linalg.norm(data.site("ee").xpos - goal[:3]))
    return float(np.mean(errors[-RATE_HZ:]))


def main(folder: Path) -> None:
    """Print the errors over the goals that `eval --seed 0` draws."""
    model = mujoco.MjModel.from_xml_path(str(folder / "robot.xml"))
    policy = onnxruntime.InferenceSession(folder / "policy.onnx")
    spec = yaml.safe_load(shipped_config("policies/isaaclab_ur10_reach.yaml").read_text())
    ranges, errors = PoseRanges(**spec["commands"]["pose"]), []
    for episode in SeedPurpose.EVALUATION.seed(0).spawn(GOALS):
        goal = ranges.sample(np.random.default_rng(episode.spawn(1)[0]))
        errors.append(error(model, policy, np.r_[goal.position, np.roll(goal.quaternion_xyzw, 1)]))
    print(
        f"median {1000 * np.median(errors):.1f} mm, mean {1000 * np.mean(errors):.1f} mm, "
        f"{np.sum(np.array(errors) > 0.1)} of {GOALS} over 100 mm"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
