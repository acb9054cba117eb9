"""The layers of residual that a deployment asks for, and what they have to tell."""

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.latency.image_sync import ImageJointSync
from sim2real_ros.policy.actions import JointAction, ToolIncrement
from sim2real_ros.policy.layout import Layout
from sim2real_ros.residual import actor
from sim2real_ros.residual.camera_input import CameraInput
from sim2real_ros.residual.layer import ResidualLayer, ResidualSettings
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.residual.task_residual import GoalBounds, TaskResidual
from sim2real_ros.residual.torque_error import NominalTorqueModel
from sim2real_ros.residual.tracking_residual import TrackingResidual
from sim2real_ros.residual.weights import Provenance, Weights
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.tick_result import TickResult

# Bounds on a residual action, in the policy's units. A policy pulls the tool back to its goal, so
# sideways the residual must be able to outweigh it. A switch, such as a gripper's, is left alone.
_TOOL_BOUNDS = {"x": 1.2, "y": 1.2, "z": 0.4, "rx": 0.15, "ry": 0.15, "rz": 0.15}
_JOINT_BOUND = 0.2


class ResidualLayers:
    def __init__(self, loaded: LoadedDeployment, pairing: ImageJointSync) -> None:
        keys, base, model = loaded.deployment.residual, loaded.bundle.sha256, loaded.model
        self.settings = (
            ResidualSettings(keys.mode, keys.scale) if keys else ResidualSettings("off", 1.0)
        )
        self.corrector: TaskResidual | None = None
        self.tracker: TrackingResidual | None = None
        if keys is None:
            return
        actor.prepare_actor_engine(loaded.residual_engine)
        if keys.task_learner:
            sight = CameraInput(model, pairing) if "camera" in loaded.sources else None
            leeway = GoalBounds(keys.max_correction, keys.max_turn)
            self.corrector = TaskResidual(
                Provenance(keys.task_learner, base), self.settings, leeway, sight
            )
            size = loaded.bundle.layout.action_size
            if isinstance(keys.max_action, list) and len(keys.max_action) != size:
                raise InputError(
                    f"{loaded.path}: residual.max_action has {len(keys.max_action)} values. "
                    f"Give one, or {size}: one for each of the policy's outputs."
                )
        if keys.tracking_learner:
            mechanics = NominalTorqueModel(model, loaded.bundle.servo, loaded.limits.floating)
            author, share = Provenance(keys.tracking_learner, base), keys.max_effort_share
            self.tracker = TrackingResidual(author, self.settings, model, mechanics, share)
        stored = load_residual(keys.weights, base) if keys.weights else {}
        if stored and not stored.keys() & {layer.name for layer in self.layers}:
            learned = " and ".join(each.provenance.learner for each in stored.values())
            raise InputError(
                f"{loaded.path}: residual.weights were learned by {learned}. Name that learner."
            )
        for layer in self.layers:
            layer.promotion = WeightPromotion(stored.get(layer.name))

    @property
    def layers(self) -> list[ResidualLayer]:
        return [each for each in (self.corrector, self.tracker) if each]

    def layer_for(self, weights: Weights) -> ResidualLayer:
        """Raises InputError, with a cause that reads on from 'as'."""
        for layer in self.layers:
            if (layer.name, layer.provenance.learner) == (
                weights.layer,
                weights.provenance.learner,
            ):
                if layer.provenance.base_sha256 != weights.provenance.base_sha256:
                    raise InputError("it was learned with another base policy")
                return layer
        raise InputError(
            f"the deployment has no {weights.provenance.learner} for the {weights.layer}"
        )

    def offer(self, weights: Weights) -> None:
        layer = self.layer_for(weights)
        if self.settings.mode == "learn":
            layer.promotion.offer(weights)

    def set_mode(self, mode: str) -> None:
        """An episode that began in another mode shows nothing."""
        if mode != self.settings.mode:
            self.settings.mode = mode
            for layer in self.layers:
                layer.freeze()

    def stop(self, fault: bool) -> None:
        for layer in self.layers:
            layer.drop_episode(fault)
        if self.tracker:
            self.tracker.reset()

    def report(self, tick: TickResult) -> None:
        """Their versions, and the experience and the news since the last tick."""
        if not (self.corrector or self.tracker):
            return
        tick.residual_version = self.corrector.version if self.corrector else 0
        tick.tracking_version = self.tracker.version if self.tracker else 0
        news: list[str] = []
        for layer in self.layers:
            tick.experience, news = (
                tick.experience + layer.unsent_experience,
                news + layer.promotion.log_messages,
            )
            layer.unsent_experience, layer.promotion.log_messages = [], []
        tick.residual_message = " ".join(news) or None

    def problems(self) -> list[str]:
        found, sight = [], self.corrector and self.corrector.camera
        if sight and sight.problem and self.settings.mode != "off":
            found.append(f"the camera's images are {sight.problem}, so the residual fades out")
        if self.tracker and self.tracker.lacks_effort and self.settings.mode == "learn":
            found.append(
                "a walker's tracking is learned from effort, and the joint states have none. "
                "Have the driver report it"
            )
        return found


def action_bounds(layout: Layout, stated: float | list[float] | None) -> Vector:
    """A stated list that does not fit a swapped-in policy leaves it no residual action."""
    if stated is not None:
        fits = not isinstance(stated, list) or len(stated) == layout.action_size
        return np.zeros(layout.action_size) + (stated if fits else 0.0)
    return np.concatenate(
        [
            [_TOOL_BOUNDS[axis] for axis in action.axes]
            if isinstance(action, ToolIncrement)
            else [_JOINT_BOUND * isinstance(action, JointAction)] * action.size(layout.joints)
            for action in layout.action
        ]
    )
