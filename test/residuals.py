"""Residuals whose output is known, and runs that have them."""

import numpy as np
from helpers import site

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.weights import Provenance, Weights
from sim2real_ros.sim.scenes.insertion import InsertionRun
from sim2real_ros.sim.sim_robot import SeedPurpose

BASE_SHA256 = "ab" * 32
_LEARNERS = {"goal": "hindsight", "action": "rlpd", "torque": "tracking"}


def constant_weights(
    output, corrects="goal", base=BASE_SHA256, version=1, explore=0.0, familiarity=None
):
    plan = OnnxGraphBuilder()
    actor = plan.build_actor(plan.parameter([output]), corrects, len(output), explore)
    return Weights(version, Provenance(_LEARNERS[corrects], base), actor, familiarity, 0.2)


def goal_shift_weights(place, base=BASE_SHA256, version=1, familiarity=None):
    """It moves the goal by x and y, wherever the tool is."""
    plan = OnnxGraphBuilder()
    here = plan.node("MatMul", plan.input("tool", (6,)), plan.constant(np.eye(6)[:, [0, 1, 5]]))
    offset = plan.node("Sub", plan.parameter([*place, 0]), here)
    return Weights(
        version,
        Provenance("hindsight", base),
        plan.build_actor(offset, "goal", 3),
        familiarity,
        0.2,
    )


def set_live_weights(run, weights):
    run.policy.residuals.layer_for(weights).promotion = WeightPromotion(weights)


class ObservedInsertionRun(InsertionRun):
    def __init__(self, deployment, **faults):
        loaded = load_deployment(deployment)
        super().__init__(
            loaded, site(**faults), SeedPurpose.EVALUATION.seed(0), "camera" in loaded.sources
        )
        self.base, self.ticks = loaded.bundle.sha256, []
        self.on_tick = self.ticks.append

    def tick_values(self, name):
        return [value for tick in self.ticks if (value := getattr(tick, name)) is not None]

    @property
    def residual_log(self):
        return " ".join(self.tick_values("lessons"))

    @property
    def experience(self):
        return [each for tick in self.ticks for each in tick.experience]

    def step_until(self, condition, seconds=30):
        end = self.robot.time + seconds
        while not condition():
            assert self.robot.time < end
            self.step()

    def step_until_phase(self, phase):
        self.step_until(lambda: self.ticks and self.ticks[-1].phase == phase)

    def step_for(self, seconds):
        end = self.robot.time + seconds
        self.step_until(lambda: self.robot.time >= end)
