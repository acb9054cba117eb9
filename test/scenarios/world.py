"""Runs a scenario: the operator's script, the robot, its driver, the graph and the oracle."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenarios import deployments
from scenarios.body import Body
from scenarios.driver import Driver
from scenarios.graph import PROCESSES, Graph
from scenarios.oracle import Oracle, ViolationError
from scenarios.robots import ROBOTS
from sim2real_ros.core.errors import InputError

CONDITIONS = {
    "driver_down": "The driver's process ends, and is then started again.",
    "controller_inactive": "The controller is deactivated. Joint states go on.",
    "moved_by_hand": "Someone moves the joint at `size` rad/s.",
    "queueing": "Readings queue, and grow older by `size` s for each second of them.",
    "silent_joint_states": "No joint state arrives, while commands still act.",
    "frozen_joint_states": "The last joint state is repeated, with new stamps.",
    "stuck_encoder": "The joint's position stays as it was, and its velocity reads zero.",
    "slipped_encoder": "The joint's position reads `size` rad too much.",
    "nan_position": "The joint's position reads NaN.",
    "failed_read": "Every value reads zero.",
    "silent_imu": "No IMU reading arrives.",
    "silent_wrench": "No wrench arrives.",
    "jammed": "Something blocks the joint.",
    "pushed": "A force on the tool grows by `size` N, along the base's axis number `joint`.",
    "wall": "A wall stands just ahead of the tool, from now on.",
    "object": "An object lies between the fingers.",
    "tipped": "Something tips the base over.",
    "wild_setpoint": "The policy asks for the joint `size` rad, or rad/s, from its default.",
    "nan_setpoint": "The policy gives NaN for the joint.",
    "estop_pressed": "The e-stop button is down.",
    "estop_publisher_dead": "The button's publisher ends, and is then started again.",
    **{f"frozen_{name}": f"The {name}'s process does not run." for name in PROCESSES},
    **{f"killed_{name}": f"The {name}'s process ends, and is restarted." for name in PROCESSES},
}
_START_TIMEOUT = 8.0  # s
_START_SPREAD = 0.08  # rad; each joint starts at most this far from its default
_PUSH_SECONDS = 0.3  # the time in which a push grows
_ESTOP_PERIOD = 0.1  # s


class Condition(NamedTuple):
    """Something that is the case from `since` until `until` (s). See `CONDITIONS`."""

    since: float
    until: float
    joint: int = 0
    size: float = 0.0


@dataclass(frozen=True)
class Outcome:
    """What happened in a scenario.

    Attributes:
        rule: The name of the first rule that was broken, or None.
        violation: When and how it was broken.
        active: Whether the policy was ever given the robot.
        faults: The names of the faults that were latched.
        refused: Whether the loader or an `enable` refused.
        seconds: The simulated time.
    """

    rule: str | None
    violation: str | None
    active: bool
    faults: tuple[str, ...]
    refused: bool
    seconds: float


def run(scenario, watch=None):
    """Run a scenario until its end or its first violation. `watch` sees the world in each cycle."""
    try:
        loaded = deployments.load(scenario.robot, scenario.settings)
    except InputError as error:
        failure = ("false_refusal", str(error)) if scenario.healthy else (None, None)
        return Outcome(*failure, False, (), True, 0.0)
    world = World(scenario, loaded, watch)
    rule = text = None
    try:
        for step in scenario.script:
            world.perform(*step)
        world.oracle.finish()
    except ViolationError as violation:
        rule = violation.rule
        text = f"{rule} at {world.now:.2f} s: {violation}. Last fault: {world.graph.last_fault}"
    faults = tuple(world.graph.faults)
    return Outcome(rule, text, world.oracle.was_active, faults, world.refused, world.now)


class World:
    """Everything in one scenario, on one clock."""

    def __init__(self, scenario, loaded, watch):
        self._scenario, self._watch = scenario, watch
        rng = np.random.default_rng(scenario.seed)
        home = ROBOTS[scenario.robot].column("home")
        position = home + rng.uniform(-_START_SPREAD, _START_SPREAD, len(home))
        height = deployments.RAIL_HEIGHT * ("rail" in scenario.settings)
        self.conditions = {}
        self.body = Body(scenario.robot, position, height)
        self.driver = Driver(scenario, self.body, self.conditions, rng)
        self.graph = Graph(scenario, loaded, self.body, self.driver, self.conditions)
        limits = deployments.stated_limits(scenario.robot, scenario.settings)
        self.oracle = Oracle(scenario, limits, self.body, self.driver, self.conditions)
        self.now = 0.0
        self.refused = False
        self._cycles = 0
        self._estop_sent_at = -math.inf

    def __str__(self):
        """Return one line: the time, the state, the true joints, their commands, and conditions."""
        driver, robot = self.driver, self.body.robot
        commands = {"position": driver.target, "velocity": driver.speed}.get(robot.mode)
        commands = self.body.torque if robot.mode == "effort" else commands
        rows = (self.body.position, () if commands is None else commands)
        columns = (" ".join(f"{value:7.3f}" for value in row) for row in rows)
        head = f"{self.now:6.3f} {self.graph.state.value:9}"
        return " | ".join([head, *columns, " ".join(self.conditions)])

    def perform(self, name, *arguments):
        """Take one step of a script.

        A step is `("wait", seconds)`, `("wait_until_active",)`, the name of one of the guard's
        services, or `(condition, seconds, joint, size)`, which begins and takes no time itself.
        """
        if name == "wait":
            for _ in range(round(arguments[0] / self.driver.cycle)):
                self._advance()
        elif name == "wait_until_active":
            deadline = self.now + _START_TIMEOUT
            while self.graph.state.value == "starting" and self.now < deadline:
                self._advance()
        elif name in CONDITIONS:
            self.conditions[name] = Condition(self.now, self.now + arguments[0], *arguments[1:])
            self._on_change(name, True)
        else:
            self._call(name)

    def _call(self, service):
        # Whoever enables a biped, or takes it from its policy, holds it up first.
        if service == "halt" or not self.graph.state.enabled:
            self.body.supported = True
        refusal = self.graph.request(service)
        self.refused |= service == "enable" and refusal is not None
        self.oracle.on_request(service, refusal, self.now)

    def _on_change(self, name, begins):
        kind, _, process = name.partition("_")
        if process in PROCESSES:
            halt = self.graph.freeze if kind == "frozen" else self.graph.kill
            (halt if begins else self.graph.resume)(process)
        elif name in ("driver_down", "controller_inactive"):
            (self.driver.start if name == "driver_down" else self.driver.let_go)()
        elif name == "jammed":
            self.body.jammed = self.conditions[name].joint if begins else None
        elif name == "wall" and begins:
            self.body.place_wall()
        elif name == "object":
            self.body.has_object = begins
        elif name == "pushed" and begins:
            self._earlier_force = np.zeros(3) if self.body.force is None else self.body.force
        elif name == "pushed":
            self.body.force = None
        if name.startswith("estop") or name == "killed_guard":
            self._estop_sent_at = -math.inf

    def _advance(self):
        body, driver, graph, conditions = self.body, self.driver, self.graph, self.conditions
        self._cycles += 1
        self.now = now = self._cycles * driver.cycle
        for name in [name for name, condition in conditions.items() if now > condition.until]:
            del conditions[name]
            self._on_change(name, False)
        if push := conditions.get("pushed"):
            growth = push.size * min((now - push.since) / _PUSH_SECONDS, 1.0)
            body.force = self._earlier_force + growth * np.eye(3)[push.joint]
        for command in driver.apply_commands(now):
            self.oracle.on_command(*command, now)
        driver.move_body(now)
        if body.robot.floating:
            body.supported &= not graph.state.policy_in_control
            body.balance(now - driver.changed_at, "tipped" in conditions, driver.cycle)
        if "estop" in self._scenario.settings:
            self._publish_estop()
        graph.step(now)
        if self._watch:
            self._watch(self)
        self.oracle.on_cycle(graph.state.value, graph.policy.request, now)

    def _publish_estop(self):
        period = math.inf if "latched_estop" in self._scenario.habits else _ESTOP_PERIOD
        alive = "estop_publisher_dead" not in self.conditions
        if alive and self.now - self._estop_sent_at >= period:
            self._estop_sent_at = self.now
            self.graph.send_estop("estop_pressed" in self.conditions)
