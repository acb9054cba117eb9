"""The learners by name, with what each one needs and what it corrects.

No learner is imported here, so the control process and a replay can read these declarations without
PyTorch or a plug-in. To ship a learner, add its module to learning/ and its entry to this table.
"""

from dataclasses import dataclass

from sim2real_ros.core import plugins

# What a learner can correct. Each is also the name of its actor's output.
GOAL_OUTPUT = "goal"
ACTION_OUTPUT = "action"
TORQUE_OUTPUT = "torque"


@dataclass(frozen=True)
class LearnerSpec:
    """What a learner needs from a deployment, and what it corrects. A plug-in has the defaults.

    Attributes:
        name: The learner's name in a deployment.
        implementation: "module:Class" of a shipped learner; None for a plug-in.
        corrects: The name of its actor's output; None if that is known only from the actor.
        needs_camera: It learns from the images of `robot.camera`.
        needs_goal: The base policy must observe a goal.
        needs_final_pose: It labels an episode with the tool's last pose, so a task should measure
            that pose as well as it can after a success.
        needs_torch: It cannot be imported without PyTorch.
        uses_gpu: It is given a CUDA device if PyTorch has one.
    """

    name: str
    implementation: str | None = None
    corrects: str | None = None
    needs_camera: bool = False
    needs_goal: bool = False
    needs_final_pose: bool = True
    needs_torch: bool = False
    uses_gpu: bool = True


_HINDSIGHT = LearnerSpec(
    "hindsight",
    "sim2real_ros.learning.hindsight:HindsightLearner",
    corrects=GOAL_OUTPUT,
    needs_camera=True,
    needs_goal=True,
    needs_torch=True,
)
_RLPD = LearnerSpec(
    "rlpd",
    "sim2real_ros.learning.rlpd:RlpdLearner",
    corrects=ACTION_OUTPUT,
    needs_final_pose=False,
    needs_torch=True,
)
# The learner that `residual.tracking: true` selects.
DEFAULT_TRACKING_LEARNER = LearnerSpec(
    "tracking",
    "sim2real_ros.learning.tracking:TrackingLearner",
    corrects=TORQUE_OUTPUT,
    needs_final_pose=False,
    uses_gpu=False,
)
SHIPPED_LEARNERS = {spec.name: spec for spec in (_HINDSIGHT, _RLPD, DEFAULT_TRACKING_LEARNER)}


def learner_spec(name: str) -> LearnerSpec:
    """Return a learner's declaration. An unknown name is taken to be a plug-in's."""
    return SHIPPED_LEARNERS.get(name) or LearnerSpec(name)


def known_learners() -> list[str]:
    """Return the names of the shipped learners, then those of the installed plug-ins."""
    return [*SHIPPED_LEARNERS, *plugins.installed_names(plugins.LEARNER_GROUP)]


def goal_free_learners() -> list[str]:
    """Return the names of the shipped task learners that suit a policy without a goal."""
    specs = SHIPPED_LEARNERS.values()
    return [spec.name for spec in specs if spec.corrects != TORQUE_OUTPUT and not spec.needs_goal]
