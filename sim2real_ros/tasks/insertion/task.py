"""The round of an insertion, judged as a real cell can: from the encoders and the wrist."""

import math

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.policy.tool_controller import TOUCH_FRACTION
from sim2real_ros.residual.registry import RLPD
from sim2real_ros.residual.task_residual import TaskResidual
from sim2real_ros.robot.model import as_goal, as_pose, displacement
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.runtime.swapping.manager import SwapManager
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.tasks.episodic import EpisodicTask
from sim2real_ros.tasks.insertion.centring import HoleCentring
from sim2real_ros.tasks.insertion.changeover import SEATED_SHARE, Changeover, check_hole_pose
from sim2real_ros.tasks.insertion.search import SpiralSearch
from sim2real_ros.tasks.reset import ResetSequence
from sim2real_ros.tasks.sections import InsertionSection
from sim2real_ros.tasks.success import Outcome

# Force further above the part than this (m) is not the part's surface.
_NEAR_SURFACE = 0.005


class InsertionTask(EpisodicTask):
    """A `mouth` is the estimated pose of the tool as it enters the hole."""

    attempting, _homeward = "inserting", False

    def __init__(
        self,
        loaded: LoadedDeployment,
        task: InsertionSection,
        crew: SwapManager,
        corrector: TaskResidual | None,
    ) -> None:
        super().__init__(loaded, task, task.seconds, crew, corrector)
        self._task, self.search = task, task.search
        self._touch = TOUCH_FRACTION * (loaded.limits.force or math.inf)
        self._mouth: pin.SE3 | None = None
        self._changeover: Changeover | None = None
        self._spiral: SpiralSearch | None = None
        self._feeling: tuple[HoleCentring, Outcome] | None = None

    @property
    def part_pose(self) -> pin.SE3 | None:
        """Of the part that it is on its way to, or else of the last."""
        ahead = self._changeover.hole_pose if self._changeover else None
        return self._mouth if ahead is None else ahead

    def abort(self) -> None:
        super().abort()
        self._changeover = self._feeling = None

    def on_goal(self, goal: Goal) -> None:
        check_hole_pose(self._loaded, self._task, mouth := as_pose(goal))
        if self._changeover:
            self._changeover.on_hole_pose(mouth)

    def _conclude(self, corrector: TaskResidual, outcome: Outcome, tool: pin.SE3) -> None:
        labelled = corrector.is_reporting and corrector.provenance.learner != RLPD
        if outcome.success and labelled and self._task.feel:
            feeling = HoleCentring(self._crew.tool_target, tool, self._task.play, self._touch / 2)
            self._feeling = feeling, outcome
        else:
            super()._conclude(corrector, outcome, tool)

    def _feel(self, feeling: HoleCentring, outcome: Outcome, tool: pin.SE3, force: Vector) -> None:
        self._crew.move_to(feeling.advance(tool, force, self._crew.period))
        if feeling.done and self._corrector:
            self._feeling = None
            self._leave()
            super()._conclude(self._corrector, outcome, feeling.centre)

    def _leave(self) -> None:
        if self._mouth is None:
            clear = self._loaded.model.tool_pose(self._loaded.bundle.servo.home)
        else:
            clear = self._mouth * displacement(np.array([0, 0, -self._task.standoff]))
        self._changeover = Changeover(self._task, self.number, self._crew.tool_target, clear)

    def _make_ready(
        self,
        tick: TickResult,
        reset: ResetSequence,
        senses: RobotObservation,
        measured: Vector,
        followed: bool,
    ) -> bool:
        stage, crew = self._changeover, self._crew
        if self._feeling:
            tick.phase = "feeling"
            self._feel(*self._feeling, self._tool(measured), senses.force)
            return False
        if stage is None:
            return False
        if stage.phase == "resetting":
            if not reset.run(tick, crew, measured, followed):
                return False
            stage.resume(crew.tool_target)
        if stage.phase == "backing_out" or followed:
            crew.move_to(stage.advance(self._tool(measured), crew.period))
        tick.phase, tick.part_request = (
            stage.phase,
            self.number if stage.phase == "waiting" else None,
        )
        if tick.phase == "ready" and (felt := np.linalg.norm(senses.force)) > self._touch:
            tick.problem = f"the wrist sensor reads {felt:.1f} N before an attempt. Tare it"
        return tick.phase == "ready"

    def _set_out(self) -> pin.SE3:
        self._mouth, self._changeover = self.part_pose, None
        self._spiral = SpiralSearch(self._task.play, self._crew.period) if self.search else None
        return self._mouth

    @property
    def _searched(self) -> bool:
        return self._spiral is not None

    def _aim(self, tool: pin.SE3, force: Vector, shift: Vector) -> Goal:
        aim, where = shift[:2], self._where(tool)
        if self._spiral:
            blocked = -force[2] > self._touch and where[2] > -_NEAR_SURFACE
            aim = self._spiral.aim(aim, where, blocked)
        return as_goal(self._mouth * displacement(np.r_[aim, self._task.depth], shift * [0, 0, 1]))

    def _measure(self, tool: pin.SE3, over: bool) -> bool | None:
        """Depth beside the part, and not in it, is no success."""
        x, y, depth = self._where(tool)
        if depth < SEATED_SHARE * self._task.depth:
            return None
        return bool(max(abs(x), abs(y)) < 2 * self._task.peg_width)

    def _where(self, tool: pin.SE3) -> Vector:
        return tool.translation if self._mouth is None else self._mouth.actInv(tool.translation)
