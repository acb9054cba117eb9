"""Where a recording's sensors saw a scene's objects, for `replay --resim` to put them there."""

from dataclasses import dataclass

import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.robot.poses import as_pose
from sim2real_ros.robot.signals import Goal, JointSample
from sim2real_ros.runtime.events import SensorReading
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tools.replay.replayer import Replayer


@dataclass
class RecordedAttempt:
    """One attempt of a recording. Times are in ns on the bag's clock.

    Attributes:
        number: The task's number for it.
        start_count: How often the policy node had started, which each episode of `eval` does anew.
        began: The time of its first tick, or of the recording's if it is not `whole`.
        whole: Whether its first tick is in the recording.
        poses: What `seen_poses` returned at that time.
        ended: When it ended, if it did within the recording.
    """

    number: int
    start_count: int
    began: int
    whole: bool
    poses: dict[str, pin.SE3]
    ended: int | None = None


def seen_poses(runtime: PolicyRuntime, joints: JointSample, now: float) -> dict[str, pin.SE3]:
    """Return the poses that a runtime has, in the root frame, by their names in `scene.sensors`."""
    readings = {**runtime.inputs.observe(joints, now).sensors, "pose": runtime.task.goal}
    poses = {name: as_pose(value) for name, value in readings.items() if isinstance(value, Goal)}
    part = runtime.task.part_pose
    return poses if part is None else poses | {"pose": part}


def read_attempts(recording: RecordedRun, recorded: LoadedDeployment) -> list[RecordedAttempt]:
    """Replay the policy node, and list its attempts."""
    replayer = Replayer(recording, recorded, "policy", restore_all=True)
    home = recorded.bundle.servo.home
    attempts: list[RecordedAttempt] = []
    current, was_idle = None, False
    for step in replayer.steps():
        if not (isinstance(step.event, SensorReading) and step.event.source == JOINTS):
            continue
        task = replayer.runtime.task
        identity = (task.number, replayer.starts) if task.busy else None
        if current and identity != (current.number, current.start_count):
            current.ended, current = step.time, None
        if identity and not current:
            poses = seen_poses(replayer.runtime, JointSample(0, home, 0 * home), step.now)
            attempts.append(current := RecordedAttempt(*identity, step.time, was_idle, poses))
        was_idle = not task.busy
    return attempts


def start_of_attempt(attempts: list[RecordedAttempt], start: int) -> int:
    """Move a time (ns) within an attempt to its beginning, when no object was grasped or pushed.

    If the recording lacks that beginning, and has a later attempt whole, it moves to that one's.
    """
    for index, attempt in enumerate(attempts):
        if start < (attempt.ended or start + 1) and (attempt.began <= start or not attempt.whole):
            usable = [later for later in attempts[index + 1 :] if later.whole and later.ended]
            return attempt.began if attempt.whole else usable[0].began if usable else start
    return start
