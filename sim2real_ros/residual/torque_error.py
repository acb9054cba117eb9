"""The torque that the nominal robot needs for a motion, and what a real one's may depend on."""

import numpy as np

from sim2real_ros.latency.arm_dynamics import ArmDynamics
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

# Dry friction is taken to set in over this speed, in rad/s.
_SLIDING = 0.03
# A load at the tool has a mass, and three first moments.
LOAD_PARAMETERS = 4


class NominalTorqueModel:
    """A walker's contacts are unknown, so there the effort that it reports stands in."""

    def __init__(self, model: RobotModel, servo: Servo, floating: bool) -> None:
        self._model = model
        self._arm = None if floating else ArmDynamics(model, servo)

    @property
    def needs_effort(self) -> bool:
        return self._arm is None

    def intended_signals(
        self, joints: JointSample, pull: Vector, servo: Servo, period: float
    ) -> Arrays:
        """The signals of the motion that the nominal robot would make in the coming tick.

        A walker's is not known, so the torque of this moment stands for it.
        """
        position, velocity = joints.position, joints.velocity
        middle, after = position, velocity
        if self._arm:
            self._arm.servo = servo
            after = self._arm.step(position, velocity, pull, np.zeros_like(pull), period)[1]
            # An implicit step's last velocity is also the nearest to a stiff joint's mean one.
            middle = position + period * after / 2
        asked = pull - servo.active_stiffness * middle - servo.damping * after
        limit = self._model.effort_limit
        motion = middle, after, (after - velocity) / period
        return self.signals(*motion, np.tanh(after / _SLIDING), np.clip(asked, -limit, limit))

    def observed_signals(
        self, times: Vector, position: Vector, velocity: Vector, effort: Vector
    ) -> Arrays:
        """The signals of a short motion, from a row of each for each of the `times`."""
        seconds = times[-1] - times[0]
        speed, change = ((each[-1] - each[0]) / seconds for each in (position, velocity))
        means = (time_average(times, x) for x in (position, np.tanh(velocity / _SLIDING), effort))
        middle, sliding, reported = means
        return self.signals(middle, speed, change, sliding, reported)

    def signals(
        self,
        position: Vector,
        velocity: Vector,
        acceleration: Vector,
        sliding: Vector,
        effort: Vector,
    ) -> Arrays:
        needed, load = effort, np.zeros((len(position), LOAD_PARAMETERS))
        if self._arm:
            needed = self._arm.needed_torque(position, velocity, acceleration, sliding)
            load = self._model.payload_regressor(position, velocity, acceleration)
        motion = {"position": position, "velocity": velocity, "acceleration": acceleration}
        return motion | {"sliding": sliding, "needed": needed, "load": load}


def time_average(times: Vector, rows: Vector) -> Vector:
    return np.diff(times) @ (rows[1:] + rows[:-1]) / (2 * (times[-1] - times[0]))


# Holding what the servos were asked for against what the joints then did.


# In s: the length of a step, the least time between the states in it, and the most.
_WINDOW, _CLOSEST, _FURTHEST = 0.049, 0.004, 0.15
# The delay is not known better than this, in s.
_TIMING = 0.005
# A joint shows nothing beyond this share of its effort, or this near (rad) the end of its range.
_SATURATED, _END_STOP = 0.9, 0.01


class TorqueErrorEstimator:
    def __init__(self, model: RobotModel, mechanics: NominalTorqueModel) -> None:
        self._model, self._mechanics = model, mechanics
        self.clear()

    def clear(self) -> None:
        self._times: list[float] = []
        self._rows: list[Vector] = []

    def on_joint_state(self, joints: JointSample, moment: float) -> None:
        gap = moment - self._times[-1] if self._times else _CLOSEST
        if gap > _FURTHEST:
            self.clear()
        if gap >= _CLOSEST:
            effort = 0 * joints.position if joints.effort is None else joints.effort
            self._times.append(moment)
            self._rows.append(np.array([joints.position, joints.velocity, effort]))

    def take_step(
        self, sent: CommandLog, meant: CommandLog, delay: float, servo: Servo
    ) -> Arrays | None:
        """A step, if a window of states has been heard since the last.

        Beside the signals it has the torque that was `asked`, and `meant` before any correction;
        `timing` and `lag`, by how much the first depends on the delay and on a late report of
        effort; and which joints are `usable`.
        """
        if len(self._times) < 2 or self._times[-1] - self._times[0] < _WINDOW:
            return None
        times, (position, velocity, effort) = (
            np.array(self._times),
            np.array(self._rows).swapaxes(0, 1),
        )
        del self._times[:-1], self._rows[:-1]
        if times[0] - delay - _TIMING < sent.oldest_time:
            return None
        step = self._mechanics.observed_signals(times, position, velocity, effort)
        held = servo.active_stiffness * step["position"] + servo.damping * step["velocity"]
        ends = times[[0, -1]] - delay
        earlier, asked, later = sent.means(ends + _TIMING * np.array([[-1], [0], [1]]))[:, 0]
        torques = sent.means(times - delay) - servo.active_stiffness * position[:-1]
        model, mechanics = self._model, self._mechanics
        peak = np.abs(torques - servo.damping * velocity[:-1]).max(axis=0)
        free = (position > model.lower + _END_STOP) & (position < model.upper - _END_STOP)
        usable = (
            (peak < _SATURATED * model.effort_limit)
            & free.all(axis=0)
            & ~servo.mode_masks["passive"]
        )
        unasked = meant.means(ends)[0] - asked
        lag = np.zeros_like(asked)
        if mechanics.needs_effort:
            lag = _TIMING * (
                servo.active_stiffness * step["velocity"] + servo.damping * step["acceleration"]
            )
            # An effort is of an instant, so the torque that it answers must be of one too.
            edges = (times - delay)[:, None] + _TIMING * np.array([-1.5, -0.5, 0.5])
            earlier, later = (time_average(times, x) for x in sent.means(edges).swapaxes(0, 1))
            asked = later
            held = servo.active_stiffness * step["position"] + servo.damping * time_average(
                times, velocity
            )
            usable &= effort.any(axis=0)
        own = {"asked": asked - held, "meant": asked - held + unasked, "timing": later - earlier}
        return step | own | {"lag": lag, "usable": usable}
