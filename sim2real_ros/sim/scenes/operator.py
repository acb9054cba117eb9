"""The verdicts that an operator would give, from a scene's ground truth."""

import math

from sim2real_ros.sim.scenes.base import Scene
from sim2real_ros.tasks.success import OPERATOR

# The task takes a verdict that comes sooner after another for a repetition of that one.
_VERDICT_INTERVAL_S = 0.6
_BETWEEN_ATTEMPTS = ("holding", "resetting", "waiting", "ready")


class SimulatedOperator:
    """Judges an attempt when the task asks, or sooner if the deployment's `scene` has succeeded.

    Attributes:
        watches: Whether the task takes an operator's verdicts, and its `scene` can give them.
    """

    def __init__(self, scene: Scene) -> None:
        deployment = scene.loaded.deployment
        task = deployment.episodic_task
        has_operator = task is not None and task.success == OPERATOR
        self.watches = has_operator and scene.judges_objects(deployment.scene)
        self._scene = scene
        self._judged_at = -math.inf

    def verdict(self, phase: str) -> bool | None:
        """Return the verdict to give after a tick in that phase of the task, if any."""
        scene, now = self._scene, self._scene.robot.time
        early = self.watches and phase not in _BETWEEN_ATTEMPTS and scene.succeeded
        if not (early or phase == "judging") or now - self._judged_at < _VERDICT_INTERVAL_S:
            return None
        self._judged_at = now
        return bool(scene.succeeded)
