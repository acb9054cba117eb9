"""The policy's tick. It reads no clock, socket or file, so every driver gets the same results."""

import math
from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin

from sim2real_ros.control.cycle import Changeover, check_part
from sim2real_ros.control.deployment import InsertionTask
from sim2real_ros.control.insertion import Attempt, Outcome
from sim2real_ros.control.search import Spiral
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tool_controller import TOUCH_SHARE, ToolController
from sim2real_ros.errors import InputError
from sim2real_ros.latency.predictor import Predictor
from sim2real_ros.policy.observer import Observer
from sim2real_ros.policy.session import BaseNetwork
from sim2real_ros.residual.corrector import Corrector
from sim2real_ros.residual.experience import Experience
from sim2real_ros.residual.weights import load_weights
from sim2real_ros.robot.model import displacement
from sim2real_ros.robot.signals import Frame, Goal, JointSample, JointTargets, Signal, Vector

# A joint state this share of a period early still starts the tick; the next would be later.
_EARLY = 0.1
# A move waits while the guard's command is further than this (rad) behind its target.
_FOLLOWED = 1e-3


@dataclass
class Tick:
    """What one tick did. `part` is the number of the part that the cell is asked for."""

    setpoint: JointTargets
    phase: str = "holding"
    observation: Vector | None = None
    action: Vector | None = None
    correction: Vector | None = None
    part: int | None = None
    problem: str | None = None
    outcome: Outcome | None = None
    experience: list[Experience] = field(default_factory=list)


class PolicyLoop:
    def __init__(self, setup: Setup) -> None:
        deployment, bundle = setup.deployment, setup.bundle
        self._setup = setup
        self._model = setup.model
        self._period = bundle.layout.period
        self._ceiling = deployment.limits.force or math.inf
        self._network = BaseNetwork(bundle)
        self._observer = Observer(bundle.layout, setup.model)
        self._controller = ToolController(setup.model, bundle.servo, deployment.limits.force)
        delay, camera = deployment.latency.delay, deployment.latency.camera
        self.predictor = Predictor(setup.model, bundle.servo, 0.0 if delay == "auto" else delay)
        self.corrector: Corrector | None = None
        if residual := deployment.residual:
            camera_delay = None if camera == "auto" else camera
            self.corrector = Corrector(setup.model, residual.max_correction, camera_delay)
            self.corrector.enabled = residual.mode != "off"
            if residual.weights:
                self.corrector.weights = load_weights(residual.weights, bundle.sha256)
        self.search = bool(deployment.task and deployment.task.search)
        self._force: Vector = np.zeros(3)
        self._commanded: Vector | None = None
        self._goal: pin.SE3 | None = None
        self._stage: Changeover | Attempt | None = None
        self._attempts = 0
        self._due = -math.inf
        self._active = self._running = False

    def set_active(self, active: bool) -> None:
        """Follow the guard. Whatever was under way when it left `active` is dropped."""
        if self._active and not active:
            self._running, self._stage = False, None
            if self._setup.deployment.task is None:
                self._goal = None
        self._active = active

    def note_command(self, position: Vector, now: float) -> None:
        """What the guard really sent."""
        self._commanded = position
        self.predictor.note_command(position, now)

    def sense(self, signal: Signal, now: float) -> Tick | None:
        """A joint state starts a tick when one is due. A refused goal raises InputError."""
        if isinstance(signal, JointSample):
            return self._sense_joints(signal, now)
        if isinstance(signal, Goal):
            self._sense_goal(signal)
        elif isinstance(signal, Frame):
            if self.corrector:
                self.corrector.see(signal, now)
        elif np.isfinite(signal.force).all():
            self._force = signal.force
            if isinstance(self._stage, Attempt):
                self._stage.feel(signal.force)
        return None

    def _sense_goal(self, goal: Goal) -> None:
        pose = self._model.goal_pose(goal)
        if task := self._setup.deployment.task:
            check_part(self._setup, task, pose)
            if isinstance(self._stage, Changeover):
                self._stage.offer(pose)
        elif self._setup.limits.beyond_workspace(pose.translation) > 0:
            raise InputError(f"{pose.translation.round(3)} is outside limits.workspace.")
        else:
            self._goal = pose

    def _sense_joints(self, joints: JointSample, now: float) -> Tick | None:
        if not joints.finite:
            return None
        if self.corrector:
            self.corrector.history.add(joints, now)
        if now < self._due - _EARLY * self._period:
            return None
        on_time = now - self._due < self._period / 2
        self._due = (self._due if on_time else now) + self._period
        tick = Tick(JointTargets(joints.stamp, self._held(joints)))
        if self._active:
            self._run(tick, joints, now)
            tick.setpoint = JointTargets(joints.stamp, self._controller.joint_targets)
        return tick

    def _held(self, joints: JointSample) -> Vector:
        """Not the measurement: a loaded arm that is sent to where it is sinks a little further."""
        return joints.position if self._commanded is None else self._commanded

    def _run(self, tick: Tick, joints: JointSample, now: float) -> None:
        if not self._running:
            self._running = True
            self._controller.reset(self._held(joints))
            self._observer.reset()
            self.predictor.reset()
        predicted = self.predictor.predict(joints, now)
        if task := self._setup.deployment.task:
            self._insert(tick, task, self._model.tool_pose(joints.position), predicted, now)
        elif self._goal is not None:
            tick.phase = "following"
            self._act(tick, predicted, self._goal)

    def _insert(
        self, tick: Tick, task: InsertionTask, tool: pin.SE3, predicted: JointSample, now: float
    ) -> None:
        if isinstance(self._stage, Attempt):
            tick.outcome = self._stage.judge(tool, now)
            if tick.outcome and tick.outcome.success and self.corrector:
                tick.experience += self.corrector.arrive(tool)
        if self._stage is None or tick.outcome:
            self._stage = self._begin_changeover(task)
        if isinstance(self._stage, Changeover):
            behind = self._controller.joint_targets - self._held(predicted)
            if self._stage.phase == "backing_out" or np.abs(behind).max() < _FOLLOWED:
                self._controller.move_to(self._stage.advance(tool))
            tick.phase = self._stage.phase
            tick.part = self._stage.number if tick.phase == "waiting" else None
            if tick.phase != "ready":
                return
            if (force := np.linalg.norm(self._force)) > TOUCH_SHARE * self._ceiling:
                tick.problem = f"the wrist sensor reads {force:.1f} N before an attempt. Tare it"
                return
            self._stage = self._begin_attempt(task, self._stage, now)
        tick.phase, tick.correction = "inserting", np.zeros(2)
        if self.corrector:
            tick.experience += self.corrector.look()
            tick.correction = self.corrector.correction
            self._stage.residual_version = self.corrector.version_used
        self._act(tick, predicted, self._stage.goal(tool, self._force, tick.correction))

    def _begin_changeover(self, task: InsertionTask) -> Changeover:
        self._attempts += 1
        if self._goal is None:
            clear = self._model.tool_pose(self._setup.bundle.servo.home)
        else:
            clear = self._goal * displacement(np.array([0, 0, -task.standoff]))
        return Changeover(task, self._period, self._attempts, self._controller.target, clear)

    def _begin_attempt(self, task: InsertionTask, changeover: Changeover, now: float) -> Attempt:
        self._goal = changeover.mouth
        self._observer.reset()
        if self.corrector:
            self.corrector.begin(changeover.number, self._goal, now)
        spiral = Spiral(task.play, self._period) if self.search else None
        return Attempt(changeover.number, self._goal, task, self._ceiling, spiral, now)

    def _act(self, tick: Tick, predicted: JointSample, goal: pin.SE3) -> None:
        tick.observation = self._observer.observe(predicted.position, predicted.velocity, goal)
        increment = self._observer.act(self._network(tick.observation))
        tick.action = self._observer.last_action
        self._controller.step(increment, self._model.tool_pose(predicted.position), self._force)
