"""Compares the torque that the servos were asked for with what the nominal robot would need.

The results are the signals of the joints layer, which docs/learners.md lists.
"""

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.arm_dynamics import ArmDynamics
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_fit import sample_row
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

LOAD_PARAMETERS = 4  # of a payload at the tool: its mass, and three first moments
_SLIDING_SPEED = 0.03  # rad/s; dry friction sets in over this range
_STEP_SECONDS = 0.049
_MIN_SAMPLE_SECONDS = 0.004
_MAX_SAMPLE_SECONDS = 0.15  # a longer gap between joint states starts a new step
_DELAY_ERROR_SECONDS = 0.005  # the delay is known no better than this
_SATURATION_SHARE = 0.9  # of a joint's effort limit; beyond it, the joint is not learned from
_END_STOP_RADIANS = 0.01  # nor is it this near the end of its range


@snapshot_state("nominal_torque_model")
class NominalTorqueModel:
    """Describes a motion by its kinematics and by the torque that the nominal robot needs for it.

    A walker's contact forces are unknown, so there the reported effort is taken as that torque.
    """

    _arm: ArmDynamics | None

    def __init__(self, model: RobotModel, servo: Servo, floating: bool) -> None:
        self._model = model
        self._arm = None if floating else ArmDynamics(model, servo)

    @property
    def needs_effort(self) -> bool:
        """Whether the joint states must report effort."""
        return self._arm is None

    def intended_signals(
        self, joints: JointSample, command: Vector, servo: Servo, period: float
    ) -> Arrays:
        """Return the signals of the motion that the nominal robot would make in the next tick.

        `command` is a torque at zero (see `CommandLog`). A walker's next motion is unknown, so its
        present one is used.
        """
        position, velocity = joints.position, joints.velocity
        middle, after = position, velocity
        if self._arm:
            self._arm.servo = servo
            after = self._arm.step(position, velocity, command, np.zeros_like(command), period)[1]
            # An implicit step's last velocity is also the nearest to a stiff joint's mean velocity.
            middle = position + period * after / 2
        torque = command - servo.active_stiffness * middle - servo.damping * after
        effort = np.clip(torque, -self._model.effort_limit, self._model.effort_limit)
        acceleration = (after - velocity) / period
        return self._signals(middle, after, acceleration, np.tanh(after / _SLIDING_SPEED), effort)

    def observed_signals(
        self, times: Vector, position: Vector, velocity: Vector, effort: Vector
    ) -> Arrays:
        """Return the signals of a short measured motion. The arrays are (times, joints)."""
        seconds = times[-1] - times[0]
        speed, acceleration = ((rows[-1] - rows[0]) / seconds for rows in (position, velocity))
        sliding = _time_average(times, np.tanh(velocity / _SLIDING_SPEED))
        middle, mean_effort = _time_average(times, position), _time_average(times, effort)
        return self._signals(middle, speed, acceleration, sliding, mean_effort)

    def _signals(
        self, q: Vector, dq: Vector, ddq: Vector, sliding: Vector, effort: Vector
    ) -> Arrays:
        """Name a motion's positions, velocities and accelerations, and add its torque signals."""
        needed, load = effort, np.zeros((len(q), LOAD_PARAMETERS))
        if self._arm:
            needed = self._arm.needed_torque(q, dq, ddq, sliding)
            load = self._model.payload_regressor(q, dq, ddq)
        motion = {"position": q, "velocity": dq, "acceleration": ddq}
        return motion | {"sliding": sliding, "needed": needed, "load": load}


@snapshot_state("torque_error_estimator")
class TorqueErrorEstimator:
    """Turns each 50 ms of joint states and commands into one training step of the joints layer."""

    _nominal: NominalTorqueModel
    _times: list[float]
    _rows: list[Vector]

    def __init__(self, model: RobotModel, nominal: NominalTorqueModel) -> None:
        self._model = model
        self._nominal = nominal
        self.clear()

    def clear(self) -> None:
        """Discard the joint states of the step under way."""
        self._times, self._rows = [], []

    def on_joint_state(self, joints: JointSample, time: float) -> None:
        """Add a joint state, with its jitter-free arrival time in s."""
        gap = time - self._times[-1] if self._times else _MIN_SAMPLE_SECONDS
        if gap > _MAX_SAMPLE_SECONDS:
            self.clear()
        if gap >= _MIN_SAMPLE_SECONDS:
            self._times.append(time)
            self._rows.append(sample_row(joints))

    def take_step(
        self, sent: CommandLog, intended: CommandLog, delay: float, servo: Servo
    ) -> Arrays | None:
        """Return the next step's signals, once enough joint states have arrived.

        Beside the motion, a step has the torque that was `asked`, and `meant` before the
        correction; `timing` and `lag`, by how much `asked` depends on the delay and on a late
        report of effort; and which joints are `usable`.
        """
        if len(self._times) < 2 or self._times[-1] - self._times[0] < _STEP_SECONDS:
            return None
        times = np.array(self._times)
        position, velocity, effort = np.array(self._rows).swapaxes(0, 1)
        del self._times[:-1], self._rows[:-1]
        if times[0] - delay - _DELAY_ERROR_SECONDS < sent.oldest_time:
            return None
        model, stiffness, damping = self._model, servo.active_stiffness, servo.damping
        step = self._nominal.observed_signals(times, position, velocity, effort)
        feedback = stiffness * step["position"] + damping * step["velocity"]
        ends = times[[0, -1]] - delay
        shifted_ends = ends + _DELAY_ERROR_SECONDS * np.array([[-1], [0], [1]])
        earlier, command, later = sent.means(shifted_ends)[:, 0]
        torques = sent.means(times - delay) - stiffness * position[:-1] - damping * velocity[:-1]
        unsaturated = np.abs(torques).max(axis=0) < _SATURATION_SHARE * model.effort_limit
        lower, upper = model.lower + _END_STOP_RADIANS, model.upper - _END_STOP_RADIANS
        in_range = ((position > lower) & (position < upper)).all(axis=0)
        usable = unsaturated & in_range & ~servo.mode_masks["passive"]
        undo_correction = intended.means(ends)[0] - command
        lag = np.zeros_like(command)
        if self._nominal.needs_effort:
            torque_rate = stiffness * step["velocity"] + damping * step["acceleration"]
            lag = _DELAY_ERROR_SECONDS * torque_rate
            # An effort is sampled at an instant, so the command that caused it must be too.
            edges = (times - delay)[:, None] + _DELAY_ERROR_SECONDS * np.array([-1.5, -0.5, 0.5])
            earlier, later = (_time_average(times, x) for x in sent.means(edges).swapaxes(0, 1))
            command = later
            feedback = stiffness * step["position"] + damping * _time_average(times, velocity)
            usable &= effort.any(axis=0)
        step |= {"asked": command - feedback, "meant": command - feedback + undo_correction}
        return step | {"timing": later - earlier, "lag": lag, "usable": usable}


def _time_average(times: Vector, rows: Vector) -> Vector:
    return np.diff(times) @ (rows[1:] + rows[:-1]) / (2 * (times[-1] - times[0]))
