"""From a recipe to a bundle."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import make_empty_folder
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import MODEL_FILE, save_bundle
from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.robot.description import read_robot
from sim2real_ros.tools.train.environment import InsertionEnvironment
from sim2real_ros.tools.train.ppo import Ppo, TrainingProgress
from sim2real_ros.tools.train.recipe import Recipe

_ENVIRONMENTS = 32


def train(
    recipe: Recipe, source: Path, output: Path, report: Callable[[TrainingProgress], None]
) -> TrainingProgress:
    """`source` is the recipe's file, for errors to name."""
    deployment = schema.load(recipe.deployment, Deployment)
    task, ceiling = deployment.insertion, deployment.limits.force
    if task is None or ceiling is None:
        raise InputError(f"{recipe.deployment}: has no insertion task to train for. Add one.")
    layout = recipe.policy
    if len(layout.action) > 1 or not layout.tool_action or layout.inputs or layout.state:
        raise InputError(f"{source}: only a policy of one input and a tool increment is trained.")
    robot = read_robot(deployment.robot.model, deployment.robot.xacro_args)
    model = layout.model(robot, deployment.robot.tool)
    servo = layout.servo(source)
    environments = [
        InsertionEnvironment(recipe, model, servo, task, ceiling, np.random.default_rng(seed))
        for seed in np.random.SeedSequence(recipe.seed).spawn(_ENVIRONMENTS)
    ]
    make_empty_folder(output)
    torch.set_num_threads(1)
    torch.manual_seed(recipe.seed)
    ppo = Ppo(environments, layout.action_size)
    for progress in ppo.train(recipe.steps):
        report(progress)
    save_bundle(output, layout, {MODEL_FILE: export_actor(ppo.actor)}, robot)
    return progress


def export_actor(actor: nn.Sequential) -> bytes:
    """The actor's mean as ONNX. Written node by node: torch's exporter needs more packages."""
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
    seen, acted = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size])
        for name, size in (("obs", weights[0].dims[1]), ("actions", weights[-1].dims[0]))
    )
    return serialise_graph(helper.make_graph(nodes, "policy", [seen], [acted], weights))
