"""The dry-run node: prints what the policy observes and would ask for, and commands nothing."""

import argparse
import time
from typing import Any

from typing_extensions import override

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import printable
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.node import OK, WARN, BaseNode, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.runtime.preview import Preview


class PreviewNode(BaseNode):
    """Feeds the robot's sensors to a `Preview`, and prints its table once a second."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("preview")
        loaded = load_deployment(options.config)
        self._preview = Preview(loaded)
        self._driver = make_driver(self, loaded)
        self._driver.receive_sensors(loaded.sources, self._on_reading)
        self._driver.receive(self._preview.assembler, lambda state: self._on_reading(JOINTS, state))

    def _on_reading(self, source: str, value: Any, stamp: int = 0) -> None:
        self._preview.on_reading(source, value, time.monotonic(), stamp)

    @override
    def status(self) -> Status:
        table, problems = self._preview.take_report(time.monotonic())
        problems = self._driver.input_problems() + problems
        if lines := table + [f"! {problem}" for problem in problems]:
            print("\n".join(map(printable, ["", *lines])), flush=True)
        return (WARN, " ".join(problems), {}) if problems else (OK, "dry run", {})

    @override
    def close(self) -> None:
        self._driver.close()


def main() -> None:
    """Run the dry-run node."""
    run_node(PreviewNode)


if __name__ == "__main__":
    main()
