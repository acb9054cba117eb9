"""The learner over ROS: experience in, versioned weights out."""

import argparse
import math
import os
import re
import time

from std_msgs.msg import String, UInt8MultiArray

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
        self._run, self._own = options.run, load_bundle(deployment.policy).sha256
        self._stored = deployment.residual.weights if deployment.residual else None
        self._learners: dict[str, HindsightLearner] = {}
        self._learn_for(self._own)
        self._heard_at = -math.inf
        self._weights = self.advertise(topics.WEIGHTS)
        self.listen(topics.EXPERIENCE, self._on_experience)
        self.listen(topics.LIVE, self._on_live)
        self.every(1 / UPDATES_PER_SECOND, self._update)
        try:
            # This thread alone: those of DDS must keep draining what the others send.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        except OSError:
            os.nice(19)

    def _learn_for(self, base: str) -> None:
        """Each base policy has a residual of its own. That of the one before keeps its buffer."""
        folder = self._run / (RESIDUAL if base == self._own else f"{RESIDUAL}-{base[:16]}")
        if (learner := self._learners.pop(base, None)) is None:
            # The folder is there if this node was restarted, or that policy was live before.
            stored = self._stored if base == self._own else None
            stored = folder if (folder / DESCRIPTION_FILE).exists() else stored
            start = load_weights(stored, base) if stored else None
            learner = HindsightLearner(base, seed=0, start=start)
            make_folder(folder)
            save_weights(folder, start)
        self._learners = dict([*self._learners.items(), (base, learner)][-2:])
        self._learner, self._folder = learner, folder

    def _on_live(self, message: String) -> None:
        base = str(convert.to_mapping(message).get("sha256"))
        try:
            if re.fullmatch("[0-9a-f]{64}", base):
                self._learn_for(base)
        except (InputError, OSError) as error:
            self.get_logger().error(f"nothing is learned for the live policy: {error}")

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
