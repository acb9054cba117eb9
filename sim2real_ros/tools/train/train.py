"""Trains the policy that a recipe describes, and saves it as a bundle."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import build_folder
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import MODEL_FILE, save_bundle
from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.tasks.insertion.task import InsertionSection
from sim2real_ros.tools.train.dagger import Dagger
from sim2real_ros.tools.train.environment import InsertionEnvironment
from sim2real_ros.tools.train.pick import PickEnvironment, fits_expert
from sim2real_ros.tools.train.ppo import Ppo, TrainingProgress
from sim2real_ros.tools.train.recipe import Recipe

_ENVIRONMENTS = 32


def train(
    recipe: Recipe, source: Path, output: Path, report: Callable[[TrainingProgress], None]
) -> TrainingProgress:
    """Train, write the bundle to `output`, and return the last progress.

    `source` is the recipe's file, for error messages. `report` is called after each iteration.
    """
    deployment, layout = schema.load(recipe.deployment, Deployment), recipe.policy
    if layout.inputs or layout.state:
        raise InputError(f"{source}: only a policy of one input and no state is trained.")
    robot = read_robot(deployment.robot.model, deployment.robot.xacro_args)
    model = layout.model(robot, deployment.robot.tool)
    torch.set_num_threads(1)
    torch.manual_seed(recipe.seed)
    trainer = (_pick_trainer if recipe.expert else _insertion_trainer)(
        recipe, source, deployment, model
    )
    with build_folder(output) as draft:
        for progress in trainer.train(recipe.steps):
            report(progress)
        save_bundle(draft, layout, {MODEL_FILE: export_actor(trainer.actor)}, robot)
    return progress


def _insertion_trainer(
    recipe: Recipe, source: Path, deployment: Deployment, model: RobotModel
) -> Ppo:
    layout, task, force_limit = recipe.policy, deployment.task, deployment.limits.force
    if not isinstance(task, InsertionSection) or force_limit is None:
        raise InputError(
            f"{recipe.deployment}: has no insertion task to train for. "
            f"Add one, or name an expert in {source.name}."
        )
    if len(layout.action) > 1 or not layout.tool_action:
        raise InputError(f"{source}: an insertion is trained with one action, a tool increment.")
    servo = layout.servo(source)
    rngs = map(np.random.default_rng, np.random.SeedSequence(recipe.seed).spawn(_ENVIRONMENTS))
    environments = [
        InsertionEnvironment(recipe, model, servo, task, force_limit, rng) for rng in rngs
    ]
    return Ppo(environments, layout.action_size)


def _pick_trainer(
    recipe: Recipe, source: Path, deployment: Deployment, model: RobotModel
) -> Dagger:
    layout, scene = recipe.policy, deployment.scene
    pose = scene.sensors.get("pose") if scene else None
    if not (scene and scene.success and pose and (grasp := pose.site or pose.body)):
        raise InputError(
            f"{recipe.deployment}: has no pick to train for. "
            "Give it scene.success, and the grasp's site as scene.sensors.pose."
        )
    servo = layout.servo(source)
    if not (fits_expert(layout) and servo.home[layout.switched].all()):
        raise InputError(
            f"{source}: the expert needs a tool increment of x, y, z and rz, and then a switch of "
            "one finger that closes at zero and is open in the default pose."
        )
    rng = np.random.default_rng(recipe.seed)
    return Dagger(PickEnvironment(recipe, model, servo, scene, grasp, rng), layout.action_size)


def export_actor(actor: nn.Sequential) -> bytes:
    """Return the actor's mean as ONNX, built by hand since torch's exporter needs more packages."""
    nodes, weights = [], []
    current = "obs"
    for index, layer in enumerate(actor):
        output = "actions" if index == len(actor) - 1 else f"layer{index}"
        if isinstance(layer, nn.Linear):
            names = [f"weight{index}", f"bias{index}"]
            for name, tensor in zip(names, (layer.weight, layer.bias), strict=True):
                weights.append(numpy_helper.from_array(tensor.detach().numpy(), name))
            nodes.append(helper.make_node("Gemm", [current, *names], [output], transB=1))
        else:
            nodes.append(helper.make_node("Tanh", [current], [output]))
        current = output
    observation = helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, weights[0].dims[1]])
    action = helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, weights[-1].dims[0]])
    return serialise_graph(helper.make_graph(nodes, "policy", [observation], [action], weights))
