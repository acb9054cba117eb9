"""Builds the residuals that a deployment asks for, and passes settings and weights to them."""

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.residual_setup import layer_provenances, load_weights, policy_setup
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import CAMERA
from sim2real_ros.latency.image_sync import ImageJointSync
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.residual.actor import prepare_actor_engine
from sim2real_ros.residual.camera_input import CameraInput
from sim2real_ros.residual.experience import Experience
from sim2real_ros.residual.layer import ResidualLayer, ResidualSettings
from sim2real_ros.residual.promotion import SET_ASIDE, WeightPromotion
from sim2real_ros.residual.task_residual import GoalBounds, TaskResidual
from sim2real_ros.residual.torque_error import NominalTorqueModel
from sim2real_ros.residual.tracking_residual import TrackingResidual
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Weights


@snapshot_state("residual_layers")
class ResidualLayers:
    """A deployment's learned corrections: a task residual, a tracking residual, both or none."""

    settings: ResidualSettings  # shared with both layers
    task_residual: TaskResidual | None = None  # corrects the goal or the action
    tracking_residual: TrackingResidual | None = None  # corrects the joints' torque

    def __init__(
        self, loaded: LoadedDeployment, image_sync: ImageJointSync, simulated: bool = False
    ) -> None:
        section, model = loaded.deployment.residual, loaded.model
        if section is None:
            self.settings = ResidualSettings("off", 1.0)
            return
        self.settings = ResidualSettings(section.mode, section.scale)
        prepare_actor_engine(loaded.residual_engine)
        provenances = layer_provenances(loaded, simulated)
        if provenance := provenances.get(TASK_LAYER):
            camera = CameraInput(model, image_sync) if CAMERA in loaded.sources else None
            bounds = GoalBounds(section.max_correction, section.max_turn)
            self.task_residual = TaskResidual(provenance, self.settings, bounds, camera)
            size = loaded.bundle.layout.action_size
            if isinstance(section.max_action, list) and len(section.max_action) != size:
                raise InputError(
                    f"{loaded.path}: residual.max_action has {len(section.max_action)} values. "
                    f"Give one, or {size}: one for each of the policy's outputs."
                )
        if provenance := provenances.get(JOINTS_LAYER):
            nominal = NominalTorqueModel(model, loaded.bundle.servo, loaded.limits.floating)
            has_attempts = loaded.deployment.episodic_task is not None
            self.tracking_residual = TrackingResidual(
                provenance, self.settings, model, nominal, section.max_effort_share, has_attempts
            )
        stored = load_weights(loaded, section.weights) if section.weights else {}
        for layer in self.layers:
            layer.promotion = WeightPromotion(stored.get(layer.name))

    @property
    def layers(self) -> list[ResidualLayer]:
        """The residuals that exist, the task residual first."""
        return [layer for layer in (self.task_residual, self.tracking_residual) if layer]

    @property
    def set_aside_notice(self) -> str | None:
        """Says which weights a swap has taken out of use, if any."""
        waiting = filter(None, (layer.weights_set_aside for layer in self.layers))
        return " ".join(f"{weights.title} {SET_ASIDE}." for weights in waiting) or None

    def follow_policy(self, bundle: Bundle) -> None:
        """Use the weights of the policy that is live now, and set any others aside."""
        for layer in self.layers:
            layer.set_base_policy(bundle.sha256, policy_setup(bundle))

    def on_outcome(self, success: bool) -> None:
        """Count an attempt in the tracking residual's trial. The task residual counts its own."""
        if self.tracking_residual:
            self.tracking_residual.on_outcome(success)

    def layer_for(self, weights: Weights) -> ResidualLayer:
        """Return the layer that the weights are for, or raise InputError with a reason clause."""
        learner = weights.provenance.learner
        for layer in self.layers:
            if layer.name == weights.layer and layer.provenance.learner == learner:
                weights.provenance.require_fit(layer.provenance)
                return layer
        raise InputError(f"the deployment has no {learner} for the {weights.layer}")

    def offer(self, weights: Weights) -> None:
        """Queue the weights for a trial, if the mode is `learn`."""
        layer = self.layer_for(weights)
        if self.settings.mode == "learn":
            layer.promotion.offer(weights)

    def change_settings(self, mode: str | None, scale: float | None) -> None:
        """Set the mode and the scale; None leaves either. A new mode drops the open episode."""
        if mode and mode != self.settings.mode:
            self.settings.mode = mode
            for layer in self.layers:
                layer.freeze()
        if scale is not None:
            self.settings.scale = scale

    def stop(self, fault: bool) -> None:
        """Drop the open episodes, since the robot has stopped. A fault counts against weights."""
        for layer in self.layers:
            layer.drop_episode(fault)
        if self.tracking_residual:
            self.tracking_residual.reset()

    def take_report(self) -> tuple[int, int, tuple[Experience, ...], str | None]:
        """Return both layers' versions, and their experience and log text since the last call."""
        task, tracking = self.task_residual, self.tracking_residual
        if not (task or tracking):
            return 0, 0, (), None
        experience: list[Experience] = []
        messages: list[str] = []
        for layer in self.layers:
            experience += layer.unsent_experience
            messages += layer.promotion.log_messages
            layer.unsent_experience, layer.promotion.log_messages = [], []
        versions = task.version if task else 0, tracking.version if tracking else 0
        return *versions, tuple(experience), " ".join(messages) or None

    def problems(self) -> list[str]:
        """Describe what keeps the residuals from acting or learning."""
        problems, mode = [], self.settings.mode
        camera = self.task_residual and self.task_residual.camera
        if camera and camera.problem and mode != "off":
            problems.append(f"the camera's images are {camera.problem}, so the residual fades out")
        if self.tracking_residual and self.tracking_residual.lacks_effort and mode == "learn":
            problems.append(
                "a walker's tracking is learned from effort, and the joint states have none. "
                "Have the driver report it"
            )
        return problems
