"""The `scene.reset` key: puts a scene's objects at random places, or where they were seen."""

from collections.abc import Mapping

import numpy as np
import pinocchio as pin

from sim2real_ros.config.scene_section import Placement, SceneSensor
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.physics import Physics

_MAX_DRAWS = 100


def reset_objects(
    physics: Physics, placements: Mapping[str, Placement], rng: np.random.Generator
) -> None:
    """Put every object back at its start, and then those in `placements` at random places.

    Places at which two loose objects overlap are drawn again. A walker is carried to its start too.
    """
    for _ in range(_MAX_DRAWS):
        physics.objects.restore()
        physics.carry_to(physics.start_pose)
        for name, placement in placements.items():
            try:
                _place(physics, name, placement, rng)
            except InputError as error:
                raise InputError(f"scene.reset.{name}: {error}") from None
        if not (placements and physics.objects.overlap):
            return


def move_to_estimates(
    physics: Physics,
    sensors: Mapping[str, SceneSensor],
    estimates: Mapping[str, pin.SE3],
    bias: Vector,
) -> None:
    """Move each object whose pose a sensor has estimated, in the root frame, to that pose.

    `bias` (3,) is the known error of every estimate, in m.
    """
    for name, estimate in estimates.items():
        source = sensors.get(name, SceneSensor.model_construct())
        frame = source.site or source.body
        if frame and (body := physics.objects.carrier(frame)):
            now = physics.site_pose(frame) if source.site else physics.body_pose(frame)
            seen = physics.root_pose * pin.SE3(estimate.rotation, estimate.translation - bias)
            physics.objects.move(body, seen * now.actInv(physics.body_pose(body)))


def _place(physics: Physics, name: str, placement: Placement, rng: np.random.Generator) -> None:
    if placement.position:
        for position in (*placement.position, rng.uniform(*placement.position)):
            # The ends come first, so that a range beyond the joint's is always refused.
            physics.objects.set_joint(name, position)
    elif name != physics.base_body:
        physics.objects.move(name, draw_pose(placement, physics.body_pose(name), rng))
    elif placement.model_fields_set <= {"x", "y", "yaw"}:
        physics.carry_to(draw_pose(placement, physics.start_pose, rng))
    else:
        raise InputError("the robot starts upright on the ground. Give only x, y and yaw.")


def draw_pose(placement: Placement, start: pin.SE3, rng: np.random.Generator) -> pin.SE3:
    """Return a random world pose, which keeps each coordinate of `start` that is not stated."""
    ranges = placement.x, placement.y, placement.z, placement.roll, placement.pitch, placement.yaw
    kept = (*start.translation, *pin.rpy.matrixToRpy(start.rotation))
    drawn = [rng.uniform(*ends) if ends else old for ends, old in zip(ranges, kept, strict=True)]
    position, rotation = np.array(drawn[:3]), pin.rpy.rpyToMatrix(np.array(drawn[3:]))
    if placement.orientation == "random":
        rotation = pin.Quaternion(rng.standard_normal(4)).normalized().matrix()
    return pin.SE3(rotation, position)
