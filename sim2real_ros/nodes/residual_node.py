"""The learners over ROS: experience in, candidates out. It needs none of the robot's files."""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from std_msgs.msg import UInt8MultiArray

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import make_folder
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.learning.learner import device_for, load_learner_class
from sim2real_ros.learning.manager import CHECKPOINTS_FOLDER, LearnerManager
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.run_folder import RESIDUAL_DIR
from sim2real_ros.residual.experience import decode_experience
from sim2real_ros.residual.storage import (
    DESCRIPTION_FILE,
    load_residual,
    save_residual,
    stored_base_sha256,
)
from sim2real_ros.residual.weights import TASK_LAYER
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.node import ERROR, OK, WARN, BaseNode, Status
from sim2real_ros.ros.process import run_node

_PACING_SECONDS = 0.025
# An error is shown for this long, in s.
_SHOWN = 30.0


class ResidualNode(BaseNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("residual")
        self._run: Path = options.run
        self._own: str | None = None
        make_folder(self._run / RESIDUAL_DIR)
        start = self._prepare(options.config) if options.config else None
        self._own = self._own or stored_base_sha256(self._run / RESIDUAL_DIR)
        memory = options.memory or self._run / RESIDUAL_DIR / CHECKPOINTS_FOLDER
        self._school = LearnerManager(memory, self._folder_of, options.seed, start)
        self._error: tuple[float, str] | None = None
        self._paced_at = time.monotonic()
        self._weights = self.advertise(topics.WEIGHTS)
        self.subscribe(topics.EXPERIENCE, self._on_experience)
        self.every(_PACING_SECONDS, self._work)
        try:
            # This thread alone: those of DDS must keep draining what the others send.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        except OSError:
            os.nice(19)

    def _prepare(self, config: Path) -> Path | None:
        """Beside the robot, the learners load before it moves. Gives the weights it starts with."""
        deployment = schema.load(config, Deployment)
        self.cores = deployment.cores
        if (keys := deployment.residual) is None:
            return None
        for name in keys.learners:
            load_learner_class(name)
            device_for(name)
        self._own, folder = load_bundle(deployment.policy).sha256, self._run / RESIDUAL_DIR
        if not (folder / DESCRIPTION_FILE).exists():
            save_residual(folder, load_residual(keys.weights, self._own) if keys.weights else {})
        return keys.weights

    def _folder_of(self, base: str) -> Path:
        self._own = self._own or base
        return self._run / (RESIDUAL_DIR if base == self._own else f"{RESIDUAL_DIR}-{base[:16]}")

    def _on_experience(self, message: UInt8MultiArray) -> None:
        with self._surviving():
            if candidate := self._school.on_experience(decode_experience(message.data.tobytes())):
                self._weights.publish(convert.from_bytes(candidate.encode()))

    def _work(self) -> None:
        then, self._paced_at = self._paced_at, time.monotonic()
        self._school.advance(self._paced_at - then)
        with self._surviving():
            # The experience that waits must get its turn too.
            while (
                self._school.run_due_updates()
                and time.monotonic() - self._paced_at < _PACING_SECONDS
            ):
                pass

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """A learner may be anyone's code, and the robot does not depend on it."""
        try:
            yield
        except Exception as error:
            cause = printable(str(error) if isinstance(error, InputError) else repr(error))
            self._error = time.monotonic(), f"learning failed: {cause}"
            self.get_logger().error(self._error[1], throttle_duration_sec=10)

    def status(self) -> Status:
        school = self._school
        values: dict[str, object] = {"dropped_episodes": school.dropped_episodes}
        for layer, trainer in school.trainers.items():
            own: dict[str, object] = {"episodes": trainer.episodes, "updates": trainer.updates}
            own["keeping_up"] = round(min((trainer.updates + 1) / (trainer.updates_due or 1), 1), 2)
            own["device"] = trainer.learner.device
            names = ("held_out_error", "live_error", "uncorrected_error")
            own |= {
                k: f"{x:.3g}" for k, x in zip(names, trainer.held_out_errors or (), strict=False)
            }
            values |= {k if layer == TASK_LAYER else f"tracking_{k}": x for k, x in own.items()}
        if self._error and time.monotonic() - self._error[0] < _SHOWN:
            return ERROR, self._error[1], values
        if problem := school.problem:
            return WARN, printable(problem), values
        return OK, "learning" if school.is_learning else "idle", values

    def close(self) -> None:
        with self._surviving():
            self._school.save()


def main() -> None:
    run_node(ResidualNode, needs_config=False)


if __name__ == "__main__":
    main()
