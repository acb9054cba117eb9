"""Simulates a scene's poses, images, depth images and arrays, with a site's errors."""

import math
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.scene_section import SceneSensor
from sim2real_ros.inputs.built_in import CAMERA, GOAL
from sim2real_ros.inputs.image_sensor import CameraFrame
from sim2real_ros.inputs.pose_sensor import StampedPose
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.terms.image import FrameTerm
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.signals import Goal, Image, Vector
from sim2real_ros.sim.camera import FRAME_RATE_HZ, PIXEL_NOISE
from sim2real_ros.sim.sensor_sources import POSE, find_sources
from sim2real_ros.sim.sim_robot import SimRobot
from sim2real_ros.sim.world_sensors import RAY_CASTER, View

# Standard deviations at `sensor_noise: 1`.
_POSITION_NOISE_M = 0.0005
_ORIENTATION_NOISE_RAD = 0.005
_DEPTH_NOISE_M = 0.002
_HEIGHT_NOISE_M = 0.01
_ARRAY_NOISE = 0.001  # in the sensor's own unit

# By default a camera's rate is a whole multiple or fraction of the policy's, within these.
_MIN_FRAME_RATE_HZ = 10.0
_MAX_FRAME_RATE_HZ = 30.0
_DEFAULT_IMAGE_SIZE = (320, 240)  # width, height
_MAX_DEFAULT_SIDE_PIXELS = 4096
# In real time, shadows are left out if one image of each camera takes this much of a timeout.
_SLOW_DRAWING_FRACTION = 0.3
# A height scan's rays start this far above its frame, as Isaac Lab's do.
_SCAN_FROM_M = 20.0
# What a height scan reads over a hole with no bottom.
_MAX_DROP_M = 10.0
_ROUNDING_S = 1e-9


class SceneSensors:
    """Gives a `SimRobot` the sensors that read its world by name, and `robot.camera`.

    Args:
        loaded: The deployment.
        robot: The simulated robot, which samples, delays and loses the readings.
        has_own_camera: Whether `robot.camera` is by default the one beside the tool.
        current_goal: Returns the scene's goal, which a tracked `inputs.pose` with no entry repeats.

    Attributes:
        sources: What each sensor reads, by its name under `scene.sensors`.
    """

    def __init__(
        self,
        loaded: LoadedDeployment,
        robot: SimRobot,
        has_own_camera: bool,
        current_goal: Callable[[], Goal],
    ) -> None:
        self._loaded = loaded
        self._robot = robot
        self._physics = robot.physics
        self.sources = find_sources(loaded, robot.physics, has_own_camera)
        self._views: dict[str, View] = {}
        self._shadows = True
        self._drawing_thread: ThreadPoolExecutor | None = None
        self._being_drawn: dict[str, Future[Any]] = {}
        self._attempts = 0
        self._pose_errors: dict[str, Vector] = {}
        # The attempt's number, the time of arrival and the goal, of an answer that is under way.
        self._answer: tuple[int, float, Goal] | None = None
        for name in loaded.deployment.sensors:
            if name in self.sources and (name in loaded.sources or not self.sources[name].camera):
                self._add(name)
        self._add_goal_stream(current_goal)
        self._has_tool_camera = robot.with_camera and CAMERA not in self.sources
        self._has_tool_camera &= has_own_camera or not loaded.deployment.scene
        if self._has_tool_camera:
            capture = partial(loaded.sensors[CAMERA].simulate, robot)
            robot.add_sensor(CAMERA, capture, FRAME_RATE_HZ, "camera")
        elif robot.with_camera and CAMERA in self.sources and loaded.deployment.robot.camera:
            self._add(CAMERA)

    @property
    def renderer(self) -> str | None:
        """The name of what draws the images, or None if none are drawn."""
        if self._views:
            return self._physics.sensors.renderer + ("" if self._shadows else " without shadows")
        return RAY_CASTER if self._has_tool_camera else None

    def begin_attempt(self) -> None:
        """Give each pose a new error, and the cameras a new light."""
        self._attempts += 1
        self._pose_errors.clear()
        self._answer = None
        self._robot.relight()

    def true_pose(self, name: str) -> pin.SE3:
        """Return the exact pose, in the root frame, of what a sensor of `sources` reads."""
        return self._physics.root_pose.actInv(self._world_pose(self.sources[name]))

    def read_pose(self, name: str) -> StampedPose:
        """Return that pose as perception reports it, with the site's errors, stamped with now."""
        robot, truth = self._robot, self.true_pose(name)
        if name not in self._pose_errors:
            # Seeded by name, so that deployments with different sensors get the same errors.
            seed = [robot.sensor_seed, zlib.crc32(name.encode()), self._attempts]
            self._pose_errors[name] = np.random.default_rng(seed).standard_normal(3)
        shift = robot.add_noise(np.zeros(3), _POSITION_NOISE_M)
        turn = robot.add_noise(np.zeros(3), _ORIENTATION_NOISE_RAD)
        pose = robot.estimate_pose(truth * displacement(shift, turn), self._pose_errors[name])
        return self._stamped(pose)

    def answer_request(self, number: int, goal: Goal) -> Goal | None:
        """Return the pose that answers an attempt's request for `goal`, once it has arrived.

        None means that the task must ask again, or that `inputs.pose` is streamed in any case.
        """
        robot, delays = self._robot, self._robot.conditions.delay
        if GOAL in robot.sensor_names:
            return None
        if POSE not in self.sources and not delays.pose:
            return goal
        if self._answer is None or self._answer[0] != number:
            seen = self.read_pose(POSE) if POSE in self.sources else self._stamped(goal)
            self._answer = number, robot.time + delays.of("pose"), seen
        _, arrival, answer = self._answer
        if robot.time + _ROUNDING_S < arrival:
            return None
        self._answer = None
        return answer

    def draw_in_background(self) -> None:
        """From now on draw every camera with an entry, in a thread, and skip frames when behind.

        This is for a simulation in real time, in which a swapped-in policy may use any camera.
        """
        for name in self._loaded.deployment.sensors:
            if name in self.sources and name not in self._robot.sensor_names:
                self._add(name)
        if not self._views:
            return
        # The first images also load the model and compile the shaders.
        self._time_drawing()
        timeout = min(self._loaded.sensors[name].timeout for name in self._views)
        slow = self._time_drawing() > _SLOW_DRAWING_FRACTION * timeout
        if slow and self.renderer != RAY_CASTER:
            self._shadows = False
            self._time_drawing()
        self._drawing_thread = ThreadPoolExecutor(1, "drawing")

    def _add(self, name: str) -> None:
        robot, source = self._robot, self.sources[name]
        policy_rate = self._loaded.bundle.layout.rate
        if source.camera is not None:
            size = source.size or self._physics.sensors.resolution(source.camera)
            size = size or robot.conditions.camera_size
            size = size or _observed_size(self._loaded.bundle.layout, name)
            is_depth = self._loaded.sensors[name].kind == "depth"
            self._views[name] = View(source.camera, *size, is_depth)
            rate = source.rate or _frame_rate(policy_rate)
            robot.add_sensor(name, partial(self._capture, name), rate, "camera")
        elif grid := source.height_scan:
            scan = partial(self._scan, source, np.array(grid.points), grid.offset)
            robot.add_sensor(name, scan, source.rate, "state")
        elif source.sensor:
            robot.add_sensor(name, partial(self._read_values, source.sensor), source.rate, "state")
        else:
            robot.add_sensor(name, partial(self.read_pose, name), source.rate, "pose")

    def _add_goal_stream(self, current_goal: Callable[[], Goal]) -> None:
        """Stream `inputs.pose` if it is tracked, or if there is no task to ask for it."""
        deployment, robot = self._loaded.deployment, self._robot
        if GOAL not in self._loaded.sources:
            return
        if POSE in self.sources and (deployment.inputs.track_pose or not deployment.task):
            robot.add_sensor(GOAL, partial(self.read_pose, POSE), self.sources[POSE].rate, "pose")
        elif deployment.inputs.track_pose and deployment.task:
            robot.add_sensor(GOAL, lambda: self._stamped(current_goal()), None, "pose")

    def _stamped(self, pose: Goal) -> StampedPose:
        return StampedPose(pose.position, pose.quaternion_xyzw, pose.frame, self._robot.stamp)

    def _world_pose(self, source: SceneSensor) -> pin.SE3:
        physics = self._physics
        physics.sensors.update_poses()
        if source.site is not None:
            return physics.site_pose(source.site)
        return physics.root_pose if source.body is None else physics.body_pose(source.body)

    def _scan(self, source: SceneSensor, points: Vector, offset: float) -> Vector:
        """Return a frame's height (m) above the ground at points (N, 2) that turn with its yaw."""
        frame = self._world_pose(source)
        yaw = math.atan2(frame.rotation[1, 0], frame.rotation[0, 0])
        origins = np.c_[points, np.full(len(points), _SCAN_FROM_M)]
        origins = origins @ pin.rpy.rpyToMatrix(0, 0, yaw).T + frame.translation
        heights = frame.translation[2] - self._physics.sensors.ground_heights(origins)
        exact = np.minimum(heights, _MAX_DROP_M) + offset
        return self._robot.add_noise(exact, _HEIGHT_NOISE_M)

    def _read_values(self, names: list[str]) -> Vector:
        exact = np.concatenate([self._physics.sensors.values(name) for name in names])
        return self._robot.add_noise(exact, _ARRAY_NOISE)

    def _capture(self, name: str) -> Any:
        """Return a camera's reading of now, or its future, or None while the last is not done."""
        if name in self._being_drawn and not self._being_drawn[name].done():
            return None
        stamp, draw = self._robot.stamp, self._expose(name)
        reading = Image if name == CAMERA else CameraFrame
        if self._drawing_thread is None:
            return reading(stamp, draw())
        self._being_drawn[name] = self._drawing_thread.submit(lambda: reading(stamp, draw()))
        return self._being_drawn[name]

    def _expose(self, name: str) -> Callable[[], Any]:
        robot, view = self._robot, self._views[name]
        noise = _DEPTH_NOISE_M if view.depth else PIXEL_NOISE
        view = view._replace(
            offset=robot.conditions.camera_offset,
            brightness=robot.camera.brightness,
            noise=noise * robot.conditions.sensor_noise,
            seed=zlib.crc32(f"{name} {robot.time}".encode(), robot.sensor_seed),
            shadows=self._shadows,
        )
        return self._physics.sensors.expose(view)

    def _time_drawing(self) -> float:
        """Draw one image of each camera, and return how long that took, in s."""
        began = time.monotonic()
        for name in self._views:
            self._expose(name)()
        return time.monotonic() - began


def _frame_rate(policy_rate: float) -> float:
    """Return a camera's default rate (Hz), whose frames fall on the policy's ticks."""
    if policy_rate < _MIN_FRAME_RATE_HZ:
        return policy_rate * math.ceil(_MIN_FRAME_RATE_HZ / policy_rate)
    return policy_rate / math.ceil(policy_rate / _MAX_FRAME_RATE_HZ)


def _observed_size(layout: Layout, name: str) -> tuple[int, int]:
    """Return the width and height that a camera's largest term can crop with no resizing."""
    sizes = []
    for term in layout.terms:
        if isinstance(term, FrameTerm) and term.source == name:
            left, top, right, bottom = term.crop
            size = np.array([term.width / (right - left), term.height / (bottom - top)])
            size *= min(_MAX_DEFAULT_SIDE_PIXELS / size.max(), 1)
            sizes.append((math.ceil(size[0] - 0.5), math.ceil(size[1] - 0.5)))
    return max(sizes, key=math.prod, default=_DEFAULT_IMAGE_SIZE)
