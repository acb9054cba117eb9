"""Residual weights whose output is known, and a lock-step run in which to try them."""

from dataclasses import replace

import numpy as np
from helpers import site
from policies import dog, dog_spec, linear, write_bundle, write_deployment

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.residual_setup import layer_provenances
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.registry import learner_spec
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.residual.weights import Weights
from sim2real_ros.sim.learning import learn
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose

BASE_SHA256 = "ab" * 32
_EXPECTED_COST = 0.2
_LEARNER_BY_OUTPUT = {"goal": "hindsight", "action": "rlpd", "torque": "tracking"}


def constant_weights(output, corrects="goal", base=BASE_SHA256, version=1, explore=0.0):
    """Make weights whose actor always gives `output`."""
    graph = OnnxGraphBuilder()
    actor = graph.build_actor(graph.parameter([output]), corrects, len(output), explore)
    provenance = Provenance(_LEARNER_BY_OUTPUT[corrects], base)
    return Weights(version, provenance, actor, None, _EXPECTED_COST)


def goal_shift_weights(shift, base=BASE_SHA256, version=1, novelty_detector=None):
    """Make weights that shift the goal by x and y (m), wherever the tool is."""
    graph = OnnxGraphBuilder()
    tool = graph.node("MatMul", graph.input("tool", (6,)), graph.constant(np.eye(6)[:, [0, 1, 5]]))
    actor = graph.build_actor(graph.node("Sub", graph.parameter([*shift, 0]), tool), "goal", 3)
    return Weights(version, Provenance("hindsight", base), actor, novelty_detector, _EXPECTED_COST)


def learned_weights(loaded, version=1):
    """Make weights for each layer of a deployment, as if it had learned them in simulation."""
    weights = {}
    for layer, provenance in layer_provenances(loaded, simulated=True).items():
        corrects = learner_spec(provenance.learner).corrects
        size = {"goal": 3, "action": 4, "torque": 6}[corrects]
        zero = constant_weights([0.0] * size, corrects, version=version)
        weights[layer] = replace(zero, provenance=provenance)
    return weights


def save_learned(folder, loaded):
    """Store `learned_weights` in a new folder, and return that."""
    folder.mkdir()
    save_residual(folder, learned_weights(loaded))
    return folder


def set_live_weights(run, weights):
    """Make the weights live in a lock-step run, with no trial."""
    run.policy.residuals.layer_for(weights).promotion = WeightPromotion(weights)


def learn_tracking(deployment, conditions, seconds):
    """Learn for that long on a site with those keys, and return the live tracking weights."""
    loaded, output = load_deployment(deployment), deployment.parent / "out"
    learn(loaded, site(**conditions), seconds, 0, output)
    return load_residual(output, loaded.bundle.sha256).get("joints")


def swaying_dog(folder, **keys):
    """Write the deployment of a small walker that bobs on the spot."""
    weights = np.zeros((8, 2))
    weights[:, 0] = [0.05, -0.1] * 4
    spec = dog_spec(observations=[{"term": "gait_clock", "period": 0.7}])
    write_bundle(folder / "bundle", spec, linear(weights))
    return write_deployment(folder, dog(folder), task={"kind": "walk"}, **keys)


class ObservedInsertionRun(LockstepRunner):
    """A lock-step run with a camera, which keeps every tick. The keywords are its site's keys."""

    def __init__(self, deployment, **conditions):
        loaded = load_deployment(deployment)
        seed = SeedPurpose.EVALUATION.seed(0)
        super().__init__(loaded, site(**conditions), seed, "camera" in loaded.sources)
        self.base = loaded.bundle.sha256
        self.ticks = []
        self.on_tick = self.ticks.append

    def tick_values(self, name):
        return [value for tick in self.ticks if (value := getattr(tick, name)) is not None]

    @property
    def residual_log(self):
        return " ".join(self.tick_values("residual_message"))

    @property
    def experience(self):
        return [message for tick in self.ticks for message in tick.experience]

    def step_until(self, condition, seconds=30):
        end = self.robot.time + seconds
        while not condition():
            assert self.robot.time < end
            self.step()

    def step_until_phase(self, phase):
        self.step_until(lambda: self.ticks and self.ticks[-1].phase == phase)

    def step_for(self, seconds):
        self.run_until(self.robot.time + seconds)


def tracking_episode(rng, steps=200):
    """Make random motion of two joints with 80% of their strength, friction and 2 kg of load."""
    rows = {name: rng.normal(size=(steps, 2)) for name in ("velocity", "timing", "lag")}
    rows |= {"needed": rng.normal(0, 10, (steps, 2)), "load": rng.normal(size=(steps, 2, 4))}
    rows |= {"sliding": np.sign(rows["velocity"]), "usable": np.ones((steps, 2), bool)}
    rows["asked"] = (rows["needed"] + 1.5 * rows["sliding"] + 2 * rows["load"][..., 0]) / 0.8
    return Episode(rows, {"stiffness": np.full(2, 100.0), "damping": np.full(2, 5.0)})
