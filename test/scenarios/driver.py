"""A robot's driver: it applies commands to the body and publishes readings, with its habits."""

import math
from collections import deque
from types import SimpleNamespace

import numpy as np

from scenarios.deployments import calibration
from scenarios.robots import FLIPPED_BOARD
from sim2real_ros.robot.joint_mapping import DriverState

_EPOCH = 1.7e9  # s, the driver's clock at the scenario's start
_LATENESS = 0.02  # s, each way
_JITTER = 0.01  # s
_BURST_PERIOD = 0.02  # s
_LOST_SHARE = 0.05
_COMMAND_TIMEOUT = 0.5  # s
_CLOCK_STEP_AT = 1.6  # s
_POSITION_STEP = math.tau / 4096  # rad
_VELOCITY_STEP = 0.229 * math.tau / 60  # rad/s
_NOISE = np.array([[1e-4], [5e-3], [0.05]])  # rad, rad/s and N m
_TORQUE_CONSTANT = 12.0  # N m/A
_EPSILON = 1e-9  # s
_COVARIANCE = (0.0,) * 9
_ABSENT = (-1.0,) + (0.0,) * 8


class Driver:
    """A controller and a joint state broadcaster, as in ros2_control.

    Until its first command, and from a deactivation or a restart until the next, it holds the
    robot where it is. Commands that arrive while it is inactive are dropped, as
    forward_command_controller drops them.

    Attributes:
        target: The positions (rad, the model's) that the servos hold, or None if they hold none.
        speed: The commanded velocities, in rad/s.
        changed_at: When `target` last changed, in s.
        delay: The round trip that its habits cause, in s.
    """

    def __init__(self, scenario, body, conditions, rng):
        self._habits = habits = frozenset(scenario.habits)
        self._body, self._robot, self._conditions, self._rng = body, body.robot, conditions, rng
        robot = body.robot
        self._names, self._sign, self._offset = calibration(robot, scenario.settings)
        self._others = {"rail": body.base_height} if "rail" in scenario.settings else {}
        self._order = list(range(len(self._names)))
        if "other_order" in habits:
            self._order.reverse()
            self._others["camera_pan"] = 0.1
        self._has_wrench = "wrench" in scenario.settings
        self._endless = np.isinf(robot.column("span"))
        self._zeros = np.zeros(len(self._names))
        self._own_gains = robot.column("stiffness"), robot.column("damping")
        self.cycle = 0.002 if "fast" in habits else 0.01
        self._period = 0.002 if "fast" in habits else (1 if "slow" in habits else 0.5) / robot.rate
        self._lateness = _LATENESS * ("late" in habits)
        self.delay = 2 * self._lateness + self.cycle
        self._commands, self._readings = deque(), deque()
        self._published_at = self._commanded_at = self.changed_at = -math.inf
        self._count = 0
        self._lost_last = False
        self._layouts = self._message_layouts()
        self.start()

    @property
    def listening(self):
        """Whether commands act."""
        return not self._conditions.keys() & {"driver_down", "controller_inactive"}

    def start(self):
        """Begin as a new process does."""
        self.let_go()
        self._values = None
        self._turns = self._zeros
        if "other_turn" in self._habits:
            angle = self._sign * (self._body.position - self._offset)
            self._turns = (_wrapped(angle) - angle) * self._endless

    def let_go(self):
        """Forget the last command, and hold the robot where it is."""
        self.target, self.speed = None, self._zeros

    def send(self, command, now):
        """Take a `JointCommand` in the driver's own signs and offsets off its topic."""
        self._commands.append((now, command))

    def apply_commands(self, now):
        """Yield (time sent, target, velocity, effort, stiffness) for each command as it acts.

        Each is yielded before the driver's `target` is replaced.
        """
        while self._commands and self._commands[0][0] + self._lateness <= now + _EPSILON:
            sent_at, command = self._commands.popleft()
            if self.listening:
                yield from self._apply(command, sent_at, now)
        if "times_out" in self._habits and now - self._commanded_at > _COMMAND_TIMEOUT:
            self.let_go()

    def _apply(self, command, sent_at, now):
        robot, position = self._robot, self._body.position
        target = self._sign * (command.position - self._turns) + self._offset
        if "wrapped" in self._habits:
            target = np.where(self._endless, position + _wrapped(target - position), target)
        gains = (command.stiffness, command.damping) if robot.impedance else self._own_gains
        speed, effort = self._sign * command.velocity, self._sign * command.effort
        yield sent_at, target, speed, effort, gains[0]
        if self.target is None or np.count_nonzero(target != self.target):
            self.changed_at = now
        self._origin = position if self.target is None else self._servo_target(now)
        self.target, self.speed, self._effort, self._gains = target, speed, effort, gains
        self._commanded_at = now

    def _servo_target(self, now):
        if "trajectory" not in self._habits:
            return self.target
        share = min((now - self._commanded_at + self.cycle) * self._robot.rate, 1.0)
        return self._origin + share * (self.target - self._origin)

    def move_body(self, now):
        """Advance the body by one cycle."""
        body = self._body
        by_hand = self._conditions.get("moved_by_hand")
        if by_hand or self.target is None:
            velocity = self._zeros.copy()
            if by_hand:
                velocity[by_hand.joint] = by_hand.size
            body.carry(velocity, self.cycle)
        elif "mirror" in self._habits:
            step = (self._servo_target(now) - body.position) / self.cycle
            body.carry(step if self._robot.mode == "position" else self.speed, self.cycle)
            body.torque = self._zeros
        else:
            stiffness, damping = self._gains
            feedforward = damping * self.speed + self._effort
            body.drive(self._servo_target(now), stiffness, damping, feedforward, self.cycle)

    def readings(self, now):
        """Publish if that is due. Yield (source, message, stamp) for all that arrives now."""
        if now - self._published_at >= self._period - _EPSILON:
            self._published_at = now
            if "driver_down" not in self._conditions:
                self._publish(now)
        while self._readings and self._readings[0][0] <= now + _EPSILON:
            yield self._readings.popleft()[1:]

    def _publish(self, now):
        habits, conditions = self._habits, self._conditions
        self._count += 1
        stamp = self._stamp(now)
        arrival = now + self._lateness
        if "jitter" in habits:
            arrival += _JITTER * (self._rng.random() < 0.3)
        if "bursts" in habits:
            arrival = math.ceil(arrival / _BURST_PERIOD - _EPSILON) * _BURST_PERIOD
        if queue := conditions.get("queueing"):
            arrival += queue.size * (now - queue.since)
        if self._robot.floating and "silent_imu" not in conditions:
            self._readings.append((arrival, "imu", self._imu(), stamp))
        if self._has_wrench and "silent_wrench" not in conditions:
            self._readings.append((arrival, "wrench", self._wrench(), stamp))
        repeats = "frozen_joint_states" in conditions or (
            "republished" in habits and self._count % 2
        )
        if self._values is None or not repeats:
            self._values = self._measure()
        lossy = "lossy" in habits and not self._lost_last
        self._lost_last = lossy and self._rng.random() < _LOST_SHARE
        if not (self._lost_last or "silent_joint_states" in conditions):
            for layout in self._layouts:
                self._readings.append((arrival, "joints", self._joint_state(stamp, *layout), stamp))

    def _stamp(self, now):
        habits = self._habits
        seconds = _EPOCH + now
        if "other_clock" in habits:
            seconds += 2e-4 * now - 7200
        if "clock_step" in habits and now > _CLOCK_STEP_AT:
            seconds += 3.0 if len(habits) % 2 else -3.0
        return 0 if "zero_stamps" in habits else int(seconds * 1e9)

    def _measure(self):
        """Return (3, joints): position, velocity and effort, as the driver reports them."""
        body, habits = self._body, self._habits
        values = self._sign * np.array([body.position - self._offset, body.velocity, body.torque])
        values[0] += self._turns
        if "noise" in habits:
            values += _NOISE * self._rng.standard_normal(values.shape)
        if "coarse" in habits:
            values[0] = np.round(values[0] / _POSITION_STEP) * _POSITION_STEP
            values[1] = np.round(values[1] / _VELOCITY_STEP) * _VELOCITY_STEP
        if "amperes" in habits:
            values[2] /= _TORQUE_CONSTANT
        if self._conditions and self._values is not None:
            self._corrupt(values)
        if "wrapped" in habits:
            values[0] = np.where(self._endless, _wrapped(values[0]), values[0])
        if "zero_velocities" in habits:
            values[1] = 0.0
        if "no_velocities" in habits:
            values[1] = math.nan
        return values

    def _corrupt(self, values):
        conditions = self._conditions
        if stuck := conditions.get("stuck_encoder"):
            # The velocity is derived from the encoder, while the current is still measured.
            values[:2, stuck.joint] = self._values[0, stuck.joint], 0.0
        if slipped := conditions.get("slipped_encoder"):
            values[0, slipped.joint] += slipped.size
        if broken := conditions.get("nan_position"):
            values[0, broken.joint] = math.nan
        if "failed_read" in conditions:
            # dynamixel_hardware logs a failed read, and publishes its zeroed buffers.
            values[:] = 0.0

    def _message_layouts(self):
        """Return for each publisher its joint names, their columns, and the values of others."""
        others = np.array([list(self._others.values()), *[[0.0] * len(self._others)] * 2])
        last = len(self._order) - 1
        if "two_publishers" not in self._habits:
            return [
                ([self._names[i] for i in self._order] + list(self._others), self._order, others)
            ]
        order = [index for index in self._order if index != last]
        names = [self._names[index] for index in order] + list(self._others)
        return [([self._names[last]], [last], others[:, :0]), (names, order, others)]

    def _joint_state(self, stamp, names, columns, others):
        position, velocity, effort = np.hstack([self._values[:, columns], others])
        effort = [] if "no_efforts" in self._habits else effort
        return DriverState(stamp, names, position, velocity, effort)

    def _imu(self):
        tilt, rate = self._body.tilt, self._body.tilt_rate
        noise = self._rng.normal(0, 1e-3, 4) if "noise" in self._habits else np.zeros(4)
        flipped = "flipped_imu" in self._habits
        half = (tilt + noise[3] + math.pi * flipped) / 2
        has_gyro = "no_gyro" not in self._habits
        return SimpleNamespace(
            header=SimpleNamespace(frame_id=FLIPPED_BOARD if flipped else "base_link"),
            orientation=SimpleNamespace(x=math.sin(half), y=0.0, z=0.0, w=math.cos(half)),
            orientation_covariance=_COVARIANCE,
            angular_velocity=_vector(has_gyro * (noise[:3] + np.array([rate, 0, 0]))),
            angular_velocity_covariance=_COVARIANCE if has_gyro else _ABSENT,
        )

    def _wrench(self):
        body, habits = self._body, self._habits
        values = self._rng.normal(0, 0.1, (2, 3)) if "noise" in habits else np.zeros((2, 3))
        in_base = "wrench_in_base" in habits
        if body.force is not None:
            values[0] += body.force if in_base else body.force @ body.tool(body.position)[1]
        if "flipped_wrench" in habits:
            values = -values
        if "three_axis_force" in habits:
            values[1] = math.nan
        return SimpleNamespace(
            header=SimpleNamespace(frame_id="base_link" if in_base else "tool"),
            wrench=SimpleNamespace(force=_vector(values[0]), torque=_vector(values[1])),
        )


def _wrapped(angle):
    return (angle + math.pi) % math.tau - math.pi


def _vector(values):
    x, y, z = values.tolist()
    return SimpleNamespace(x=x, y=y, z=z)
