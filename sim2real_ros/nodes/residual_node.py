"""The learner over ROS: experience in, versioned weights out."""

import argparse
import math
import os
import time

from std_msgs.msg import UInt8MultiArray

from sim2real_ros.control.deployment import Deployment
from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.files.disk import make_folder
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.shell import OK, Shell, Status, run_node
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.records.run_folder import RESIDUAL
from sim2real_ros.residual.experience import decode
from sim2real_ros.residual.learners.hindsight import UPDATES_PER_SECOND, HindsightLearner
from sim2real_ros.residual.weights import DESCRIPTION_FILE, load_weights, save_weights

# With no experience for this long (s), more updates would only memorise what is there.
_IDLE_AFTER = 10.0


class ResidualNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("residual")
        deployment = schema.load(options.config, Deployment)
        base = load_bundle(deployment.policy).sha256
        self._folder = options.run / RESIDUAL
        stored = deployment.residual.weights if deployment.residual else None
        if (self._folder / DESCRIPTION_FILE).exists():
            # This node was restarted within its run.
            stored = self._folder
        start = load_weights(stored, base) if stored else None
        self._learner = HindsightLearner(base, seed=0, start=start)
        make_folder(self._folder)
        save_weights(self._folder, start)
        self._heard_at = -math.inf
        self._weights = self.advertise(topics.WEIGHTS)
        self.listen(topics.EXPERIENCE, self._on_experience)
        self.every(1 / UPDATES_PER_SECOND, self._update)
        try:
            # This thread alone: those of DDS must keep draining what the others send.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        except OSError:
            os.nice(19)

    def _on_experience(self, message: UInt8MultiArray) -> None:
        try:
            weights = self._learner.hear(decode(message.data.tobytes()))
        except InputError as error:
            self.get_logger().warning(f"experience refused, as {error}", throttle_duration_sec=5)
            return
        self._heard_at = time.monotonic()
        if weights:
            self._weights.publish(convert.from_bytes(weights.encode()))
            try:
                save_weights(self._folder, weights)
            except OSError as error:
                self.get_logger().error(f"weights are live but not saved: {error}")

    @property
    def _learning(self) -> bool:
        return time.monotonic() - self._heard_at < _IDLE_AFTER

    def _update(self) -> None:
        if self._learning:
            self._learner.update()

    def status(self) -> Status:
        learner = self._learner
        values: dict[str, object] = {
            "successes": learner.labelled,
            "updates": learner.updates,
            "version": learner.version,
        }
        if errors := learner.errors:
            values |= {"held_out_error_m": errors[0], "uncorrected_error_m": errors[1]}
        return OK, "learning" if self._learning else "idle", values


def main() -> None:
    run_node(ResidualNode)


if __name__ == "__main__":
    main()
