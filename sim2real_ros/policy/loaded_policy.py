"""A base policy at work: senses in, a demand out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.action_map import MappedAction
from sim2real_ros.policy.bundle import MODEL_FILE, Bundle
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.observation_builder import Arrays, ObservationBuilder
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

# From the clipped output to the one that is acted on, or None for its own.
ActionCorrection = Callable[[Vector], Vector | None]


@dataclass(frozen=True)
class PolicyStep:
    inputs: Arrays
    outputs: Arrays
    output: Vector
    demand: MappedAction

    @property
    def observation(self) -> Vector:
        return self.inputs[MAIN_INPUT].ravel()


class LoadedPolicy:
    """Proved on construction to fit its graph and its robot, and warm."""

    def __init__(self, bundle: Bundle, model: RobotModel, session: Any = None) -> None:
        """`session` is that of another policy of the same graph, to save loading it again."""
        self.bundle = bundle
        self.network = Network(bundle, session)
        home = bundle.servo.home
        at_rest = RobotObservation(JointSample(0, home, np.zeros_like(home)))
        self._blank = self.network.blank_outputs()
        try:
            self.observer = ObservationBuilder(bundle.layout, model, bundle.servo)
            self.reset(home)
            inputs = self.observer.observe(at_rest, lambda _: self._blank)
            if bundle.layout.tool_action:
                model.tool_pose(home)
        except InputError as error:
            raise InputError(f"{bundle.source}: {error}") from None
        for group, values in inputs.items():
            self.network.resolve_shape(group, values.shape)
        given = self.network.run({})[self.network.action_output].size
        if given != bundle.layout.action_size:
            raise InputError(
                f"{bundle.source}: describes {bundle.layout.action_size} actions, but {MODEL_FILE} "
                f"gives {given}. Correct its joints or its action."
            )
        # The second run is the first to take state from the graph's own outputs.
        self.network.run({})
        self.reset(home)

    def reset(self, position: Vector) -> None:
        """Clear history, clocks, recurrent state and the last action."""
        self.network.reset()
        self.observer.reset(position, self._blank)

    def step(
        self,
        senses: RobotObservation,
        acted: Vector | None = None,
        adjust: ActionCorrection | None = None,
    ) -> PolicyStep:
        """A replay gives as `acted` the output that was recorded, and that is what is acted on."""
        inputs = self.observer.observe(senses, self.network.run_stateless)
        outputs = self.observer.past.outputs = self.network.run(inputs)
        output = np.asarray(outputs[self.network.action_output], dtype=float).ravel()
        if adjust:
            acted = adjust(self.observer.action_map.clip(output))
        demand = self.observer.apply_action(output if acted is None else acted, senses.joints)
        return PolicyStep(inputs, outputs, output, demand)
