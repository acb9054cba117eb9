"""The `insertion` task: its settings, and its attempts."""

import itertools
import math
from typing import Annotated, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Number, Positive
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.policy.tool_controller import TOUCH_FRACTION
from sim2real_ros.robot.poses import as_goal, as_pose, displacement
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.tasks.episodic import EpisodicSection, EpisodicTask
from sim2real_ros.tasks.insertion.centring import HoleCentring
from sim2real_ros.tasks.insertion.changeover import Changeover, ChangeoverSettings
from sim2real_ros.tasks.insertion.search import SpiralSearch
from sim2real_ros.tasks.insertion.seat_check import SeatCheck
from sim2real_ros.tasks.moves import guard_keeps_up
from sim2real_ros.tasks.success import ENCODERS
from sim2real_ros.tasks.task import MoveTool, Outcome, Task, TaskContext, TaskInput, TaskOutput

# The fraction of `depth`, below the hole's estimated mouth, at which the policy's work is done.
SEATED_FRACTION = 0.8
# The fraction of `depth` that the peg must then prove by touch. The rest allows for a height error.
_PROVEN_FRACTION = 0.6
# A force that is felt further above the part than this does not come from the part's surface.
_SURFACE_TOLERANCE_M = 0.005


class InsertionSection(EpisodicSection):
    """An arm puts a peg into the holes of parts whose estimated poses arrive as goals.

    Lengths are in m, angles in rad and `travel_speed` in m/s. docs/insertion.md explains each key.
    """

    kind: Literal["insertion"]
    seconds: Annotated[Positive, Field(le=60)] = 6.0
    peg_width: Annotated[Number, Field(ge=0.002, le=0.1)] = 0.008
    play: Annotated[Number, Field(ge=0.0001, le=0.01)] = 0.0005
    depth: Annotated[Number, Field(ge=0.005, le=0.1)] = 0.015
    standoff: Annotated[Number, Field(ge=0.01, le=0.2)] = 0.025
    scatter: Annotated[Number, Field(ge=0, le=0.1)] = 0.008
    scatter_yaw: Annotated[Number, Field(ge=0, le=0.5)] = 0.08
    travel_speed: Annotated[Number, Field(ge=0.01, le=1)] = 0.12
    max_tilt: Annotated[Positive, Field(le=3.2)] = 0.5
    search: bool = True
    feel: bool = True

    base = "fixed"
    required_keys = ("robot.wrench", "limits.force")
    required_sensors = (GOAL,)
    handles_part = True
    has_search = True
    method_keys = ("search", "feel", "travel_speed")

    @override
    def create_task(self, context: TaskContext) -> Task:
        return InsertionTask(self, context)

    @property
    @override
    def search_enabled(self) -> bool:
        return self.search

    @property
    @override
    def part_clearance(self) -> float:
        return self.play


@snapshot_state("insertion_task")
class InsertionTask(EpisodicTask):
    """Peg-in-hole attempts, judged as a real robot can: by its encoders and its wrist sensor.

    A hole pose is the estimated pose of the tool as it enters the hole, in the root frame, with z
    pointing in. Between two attempts, a `Changeover` takes the tool to the next part.
    """

    attempt_phase = "inserting"
    resets_to_default_pose = False

    _search_enabled: bool
    _hole_pose: pin.SE3 | None = None
    _changeover: Changeover | None = None
    _spiral: SpiralSearch | None = None
    # The check of an attempt that has ended, and how long (s) that attempt took.
    _seat_check: tuple[SeatCheck, float] | None = None
    _free_air_force: Vector  # what the wrist sensor read as the attempt began, in N
    # The centring under way, and the outcome that the residual gets when it is done.
    _centring: tuple[HoleCentring, Outcome] | None = None

    def __init__(self, section: InsertionSection, context: TaskContext) -> None:
        super().__init__(section, context)
        self._section = section
        self._search_enabled = section.search
        self._touch_force = TOUCH_FRACTION * (context.limits.force or math.inf)
        self._wall_force = self._touch_force / 2
        self._free_air_force = np.zeros(3)
        self._moves = ChangeoverSettings(
            section.standoff,
            section.scatter,
            section.scatter_yaw,
            section.travel_speed,
            has_reset=section.reset is not None,
        )

    @property
    @override
    def part_pose(self) -> pin.SE3 | None:
        upcoming = self._changeover.hole_pose if self._changeover else None
        return self._hole_pose if upcoming is None else upcoming

    @property
    @override
    def searching(self) -> bool:
        return self._spiral is not None

    @override
    def set_search(self, enabled: bool) -> None:
        self._search_enabled = enabled

    @override
    def on_goal(self, goal: Goal, now: float) -> None:
        hole_pose = as_pose(goal)
        self._require_reachable(hole_pose)
        if self._changeover:
            self._changeover.on_hole_pose(hole_pose)

    @override
    def abort(self) -> None:
        super().abort()
        self._changeover = self._centring = self._seat_check = None

    @override
    def step(self, inputs: TaskInput) -> TaskOutput:
        if self.busy and self._section.success == ENCODERS:
            tool = self.measured_tool_pose(inputs)
            self._seat_check = self._seat_check or self._begin_seat_check(inputs, tool)
            if self._seat_check:
                return self._step_seat_check(inputs, tool, self._seat_check[0])
        return super().step(inputs)

    @override
    def elapsed_seconds(self, inputs: TaskInput) -> float:
        return self._seat_check[1] if self._seat_check else super().elapsed_seconds(inputs)

    @override
    def begin_reset(self, inputs: TaskInput) -> None:
        self._back_out(inputs.tool_target())

    @override
    def step_reset(self, inputs: TaskInput, output: TaskOutput) -> bool:
        changeover = self._changeover
        if self._centring:
            self._step_centring(inputs, output, *self._centring)
            return False
        if changeover is None:
            return False
        if changeover.phase == "resetting":
            if not super().step_reset(inputs, output):
                return False
            changeover.resume(self._moves, inputs.tool_target())
        if changeover.phase == "backing_out" or guard_keeps_up(inputs):
            tool = self.measured_tool_pose(inputs)
            target = changeover.advance(self._moves, self.number, tool, inputs.period)
            output.request = MoveTool(target)
        output.phase = changeover.phase
        if changeover.phase == "waiting":
            output.part_request = self.number
        force = np.linalg.norm(inputs.observation.force)
        if changeover.phase == "ready" and force > self._touch_force:
            output.problem = f"the wrist sensor reads {force:.1f} N before an attempt. Tare it"
        return changeover.phase == "ready"

    @override
    def begin_attempt(self, inputs: TaskInput) -> pin.SE3:
        self._hole_pose = self.part_pose
        self._changeover = None
        self._free_air_force = inputs.observation.force
        self._spiral = SpiralSearch(inputs.period) if self._search_enabled else None
        return self._hole_pose

    @override
    def policy_goal(self, inputs: TaskInput, tool: pin.SE3, shift: Vector) -> Goal:
        aim = shift[:2]
        if self._spiral:
            position = self._in_hole_frame(tool)
            pressing = -inputs.observation.force[2] > self._touch_force
            blocked = pressing and position[2] > -_SURFACE_TOLERANCE_M
            aim = self._spiral.aim(aim, position, blocked, self._section.play)
        seated = displacement(np.r_[aim, self._section.depth], shift * [0, 0, 1])
        return as_goal(self._hole_pose * seated)

    @override
    def check_success(self, inputs: TaskInput, tool: pin.SE3, timed_out: bool) -> bool | None:
        if self._seat_check:
            return self._seat_check[0].seated
        return self._is_over_hole(tool) if self._has_reached_depth(tool) else None

    @override
    def end_attempt(self, inputs: TaskInput, outcome: Outcome, tool: pin.SE3) -> None:
        self._seat_check = None
        needs_label = self.residual and self.residual.needs_final_pose
        if outcome.success and needs_label and self._section.feel:
            self._centring = HoleCentring(inputs.tool_target(), tool), outcome
        else:
            super().end_attempt(inputs, outcome, tool)

    def _has_reached_depth(self, tool: pin.SE3) -> bool:
        return bool(self._in_hole_frame(tool)[2] >= SEATED_FRACTION * self._section.depth)

    def _is_over_hole(self, tool: pin.SE3) -> bool:
        """Return whether the peg is near the hole's estimated axis, and not beside the part."""
        return bool(np.abs(self._in_hole_frame(tool)[:2]).max() < 2 * self._section.peg_width)

    def _begin_seat_check(self, inputs: TaskInput, tool: pin.SE3) -> tuple[SeatCheck, float] | None:
        """Return a check and the attempt's duration, if it has ended and the peg may be in."""
        if self._has_reached_depth(tool):
            fraction = _PROVEN_FRACTION
        elif self.is_timed_out(inputs) and self._peak_force > self._touch_force:
            # In a part that is higher than estimated, the peg meets the hole's bottom early.
            fraction = SEATED_FRACTION
        else:
            return None
        if not self._is_over_hole(tool):
            return None
        section, target = self._section, inputs.tool_target()
        min_depth = fraction * section.depth
        check = SeatCheck(target, tool, min_depth, section.play, section.travel_speed)
        return check, self.elapsed_seconds(inputs)

    def _step_seat_check(self, inputs: TaskInput, tool: pin.SE3, check: SeatCheck) -> TaskOutput:
        output = TaskOutput(phase="checking")
        if guard_keeps_up(inputs):
            force = inputs.observation.force - self._free_air_force
            output.request = MoveTool(check.advance(tool, force, self._wall_force, inputs.period))
        return output if check.seated is None else super().step(inputs)

    def _step_centring(
        self, inputs: TaskInput, output: TaskOutput, centring: HoleCentring, outcome: Outcome
    ) -> None:
        tool, force = self.measured_tool_pose(inputs), inputs.observation.force
        target = centring.advance(tool, force, inputs.period, self._section.play, self._wall_force)
        output.phase = "feeling"
        output.request = MoveTool(target)
        if centring.done:
            self._centring = None
            self._back_out(target)
            super().end_attempt(inputs, outcome, centring.centre)

    def _back_out(self, tool_target: pin.SE3) -> None:
        if self._hole_pose is None:
            clear = self.model.tool_pose(self.servo.home)
        else:
            clear = self._hole_pose * displacement(np.array([0, 0, -self._section.standoff]))
        self._changeover = Changeover(self._moves, tool_target, clear)

    def _in_hole_frame(self, tool: pin.SE3) -> Vector:
        hole_pose = self._hole_pose
        return tool.translation if hole_pose is None else hole_pose.actInv(tool.translation)

    def _require_reachable(self, hole_pose: pin.SE3) -> None:
        """Raise InputError unless the arm can make the whole attempt at this hole."""
        section, home = self._section, self.servo.home
        default_axis = self.model.tool_pose(home).rotation[:, 2]
        tilt = math.acos(np.clip(hole_pose.rotation[:, 2] @ default_axis, -1, 1))
        if tilt > section.max_tilt:
            raise InputError(
                f"its z axis is {tilt:.2f} rad from the tool's at the default pose, and "
                f"task.max_tilt is {section.max_tilt:g}. Its z must point into the hole."
            )
        corners = itertools.product((-section.scatter, section.scatter), repeat=2)
        starts = [(x, y, -section.standoff) for x, y in corners]
        for offset in [(0, 0, SEATED_FRACTION * section.depth), *starts]:
            point = hole_pose.act(np.array(offset, dtype=float))
            if self.limits.beyond_workspace(point) > 0:
                raise InputError(
                    f"its attempt would pass {point.round(3)}, outside limits.workspace."
                )
        if not self.model.can_reach(hole_pose, home):
            position = hole_pose.translation.round(3)
            raise InputError(f"the arm cannot reach {position} in that orientation.")
