"""What a real cell's feeder, perception and success sensor do, for the stand-in."""

from dataclasses import replace

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.model import as_goal, as_pose
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.sim.sim_robot import SimRobot
from sim2real_ros.tasks.insertion.changeover import SEATED_SHARE
from sim2real_ros.tasks.sections import ARRIVAL_DISTANCE, ReachSection

# With no ranges to draw from, a goal is the tool's pose with each joint this near (rad) home.
_NEARBY = 0.4
_DRAWS = 200


class Scene:
    """`skipped` is the number of the task's goals that earlier runs have had."""

    def __init__(self, loaded: LoadedDeployment, cell: SimRobot) -> None:
        self._loaded, self._cell = loaded, cell
        self.first_trial = 0
        self._reach: tuple[int, Goal, Goal] | None = None

    def goal(self, number: int) -> Goal:
        """The goal of that attempt, from 1, as the cell sees it."""
        task = self._loaded.deployment.task
        if self._loaded.deployment.insertion:
            return self._cell.present_part(number)
        if self._reach is None or self._reach[0] != number:
            own = task if isinstance(task, ReachSection) else ReachSection(kind="reach")
            self._reach = number, *self._draw(own, self.first_trial + number - 1)
        return self._reach[2]

    @property
    def error(self) -> float:
        """How far the tool truly is from the goal of a reach, in m."""
        return float(np.linalg.norm(self.miss))

    @property
    def miss(self) -> Vector:
        if self._reach is None:
            return np.full(3, np.inf)
        return self._cell.physics.tool_position - self._reach[1].position

    @property
    def succeeded(self) -> bool:
        if task := self._loaded.deployment.insertion:
            return bool(self._cell.peg_in_hole.peg_depth() >= SEATED_SHARE * task.depth)
        return self.error <= ARRIVAL_DISTANCE

    def _draw(self, task: ReachSection, number: int) -> tuple[Goal, Goal]:
        """The true goal in the root frame, and the one that the cell gives the runtime."""
        loaded, cell = self._loaded, self._cell
        if "goal" not in loaded.sources:
            raise InputError(
                f"{loaded.path}: its policy observes no goal, so it cannot reach for one."
            )
        for _ in range(_DRAWS):
            try:
                truth = loaded.model.to_root_frame(_candidate(loaded, task, cell.draws, number))
            except InputError as error:
                raise InputError(
                    f"{loaded.path}: a goal of its task is refused, as {error}"
                ) from None
            seen = cell.estimate(as_pose(truth))
            if loaded.limits.beyond_workspace(seen.position) == 0:
                side = np.copysign(1, seen.quaternion_xyzw @ truth.quaternion_xyzw)
                return truth, replace(seen, quaternion_xyzw=side * seen.quaternion_xyzw)
        raise InputError(
            f"{loaded.path}: its goals lie outside limits.workspace. Give task.goals in it."
        )


def _candidate(
    loaded: LoadedDeployment, task: ReachSection, rng: np.random.Generator, number: int
) -> Goal:
    trained, home = loaded.bundle.layout.commands.pose, loaded.bundle.servo.home
    if task.goals:
        pose = np.array(task.goals[number % len(task.goals)])
        return Goal(
            pose[:3], np.roll(pose[3:], -1), task.frame or (trained.frame if trained else "")
        )
    if trained and (drawn := trained.sample(rng)):
        return drawn
    nearby = home + rng.uniform(-_NEARBY, _NEARBY, len(home))
    return as_goal(
        loaded.model.tool_pose(np.clip(nearby, loaded.limits.lower, loaded.limits.upper)),
        loaded.model.root,
    )
