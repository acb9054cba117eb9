"""The node that runs the learners: experience comes in, and candidate weights go out."""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from std_msgs.msg import UInt8MultiArray
from typing_extensions import override

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import lock_folder
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.learning.learner import device_for, load_learner_class
from sim2real_ros.learning.manager import CHECKPOINTS_FOLDER, LearnerManager, RunResidualFolders
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.residual.experience import decode_experience
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.node import ERROR, OK, WARN, BaseNode, Status
from sim2real_ros.ros.process import run_node

_TRAINING_PERIOD_SECONDS = 0.025
_ERROR_SHOWN_SECONDS = 30.0


class ResidualNode(BaseNode):
    """Connects a `LearnerManager` to ROS, at idle priority. It can run without a deployment."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("residual")
        folders = RunResidualFolders(options.run)
        checkpoints = options.store or folders.main / CHECKPOINTS_FOLDER
        self._locks = ExitStack()
        for folder in (folders.main, checkpoints):
            self._locks.enter_context(lock_folder(folder))
        section = None
        if options.config:
            deployment = schema.load(options.config, Deployment)
            self.cores, section = deployment.cores, deployment.residual
        if section:
            # Beside the robot, import the learners and open their device before it moves.
            for name in section.learners:
                load_learner_class(name)
                device_for(name)
            folders.start_with(
                load_bundle(deployment.policy).sha256, options.weights or section.weights
            )
        else:
            folders.resume()
        initial = section.weights if section else None
        self._learners = LearnerManager(checkpoints, folders.folder_for, options.seed, initial)
        self._error: tuple[float, str] | None = None
        self._trained_at = time.monotonic()
        self._weights = self.advertise(topics.WEIGHTS)
        self.subscribe(topics.EXPERIENCE, self._on_experience)
        self.every(_TRAINING_PERIOD_SECONDS, self._train)
        try:
            # This thread alone: those of DDS must keep draining what the other nodes send.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        except OSError:
            os.nice(19)

    @override
    def status(self) -> Status:
        values = self._learners.diagnostics()
        if self._error and time.monotonic() - self._error[0] < _ERROR_SHOWN_SECONDS:
            return ERROR, self._error[1], values
        if problem := self._learners.problem:
            return WARN, printable(problem), values
        return OK, "learning" if self._learners.is_learning else "idle", values

    @override
    def close(self) -> None:
        with self._locks, self._report_errors():
            self._learners.save()

    def _on_experience(self, message: UInt8MultiArray) -> None:
        with self._report_errors():
            if candidate := self._learners.on_experience(decode_experience(message.data.tobytes())):
                self._weights.publish(convert.from_bytes(candidate.encode()))

    def _train(self) -> None:
        """Run the updates that are due, but for one period at most, so that messages get a turn."""
        previous, self._trained_at = self._trained_at, time.monotonic()
        self._learners.advance(self._trained_at - previous)
        deadline = self._trained_at + _TRAINING_PERIOD_SECONDS
        with self._report_errors():
            while self._learners.run_due_updates() and time.monotonic() < deadline:
                pass

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        """Log an exception and go on: a learner may be a plug-in, and the robot does without it."""
        try:
            yield
        except Exception as error:
            cause = printable(str(error) if isinstance(error, InputError) else repr(error))
            self._error = time.monotonic(), f"learning failed: {cause}"
            self.get_logger().error(self._error[1], throttle_duration_sec=10)


def main() -> None:
    """Run the node."""
    run_node(ResidualNode, needs_config=False)


if __name__ == "__main__":
    main()
