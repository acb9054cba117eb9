"""Judges a scenario by the true motion, the commands that acted, and the stated limits.

It imports nothing of the product. Beside those it knows what the operator did and was answered,
what the state topic shows, what the policy asked for, and which conditions the script began.
"""

import math

import numpy as np

from scenarios.deadlines import Deadlines

FAR = 0.15  # rad from the joints, with nobody enabling
_STEP_PERIODS = 2  # unused speed may be saved up for this many policy periods, against jitter
_ROUNDING = 1e-3  # rad, rad/s or N m
_LEAD_SLACK = 0.02  # rad by which a lead that is over `FAR` at a stop may still grow
_RANGE_SLACK = 0.05  # rad by which a joint may truly pass its range
_WORKSPACE_SLACK = 0.03  # m
_UNASKED = 0.25  # rad outside all that was asked for
_FALLEN = 0.5  # rad of tilt
_REST_SECONDS = 0.4  # from a stop until velocities are zero, beyond a stated acceleration's time
_STEADY_SECONDS = 0.3  # after which a velocity command must point as the request does
_DIRECTION = 0.03  # rad between the two
_CONTACT_DEPTH = 0.003  # m inside a wall, at which the force is well above any noise
_DEEPER = 0.001  # m
_GRIP_SHARE = 0.5  # of the effort limit; more is a grip, and less than half of that has let go
_FOLLOWING_SECONDS = 0.6  # the time that a healthy robot has to do what was asked
_FOLLOWED_SHARE = 0.5  # of the travel that was asked for
_SOME_MOTION = 0.05  # rad or rad/s
_DISTURBANCES = {"moved_by_hand", "pushed", "jammed", "tipped"}
_FALSE_READINGS = {"stuck_encoder", "slipped_encoder", "frozen_joint_states"}
_BREAKS = {"driver_down", "controller_inactive"}
_LETTING_GO = {*_BREAKS, "moved_by_hand"}


class ViolationError(Exception):
    """A broken rule."""

    def __init__(self, rule, text):
        super().__init__(text)
        self.rule = rule


class Oracle:
    """Raises `ViolationError` for the first rule that a scenario breaks."""

    def __init__(self, scenario, limits, body, driver, conditions):
        self._scenario, self._limits, self._body, self._driver = scenario, limits, body, driver
        self._conditions = conditions
        self._robot = robot = body.robot
        self._deadlines = Deadlines(scenario, limits, body, driver, conditions)
        self._home, self._grips = robot.column("home"), robot.column("grips")
        self._loaded = self._grips | robot.legged
        self._sag = np.abs(robot.column("load")) / np.maximum(robot.column("stiffness"), 1)
        self._zeros = np.zeros(len(self._home))
        self._full_budget = limits.speed * _STEP_PERIODS / robot.rate
        self._budget, self._sent_at = self._full_budget, -math.inf
        self._lead = self._zeros  # of the servos' targets over the joints, when they last had any
        self._allowed_lead = self._zeros + FAR
        self._least = self._most = body.position  # the poses that were asked for lie between
        self._state = "stopped"
        self._enabled = self._may_enable = self.was_active = False
        self._disturbed = False
        self._stopped_at = -math.inf
        self._request, self._request_at = None, math.inf
        # Where a reading's age is unseen, or efforts act on it, an old reading is a false one.
        ages = "zero_stamps" in scenario.habits or robot.mode == "effort"
        self._false_readings = {*_FALSE_READINGS, *["queueing"] * ages}
        self._braking_seconds = limits.speed.max() / limits.acceleration
        self._last_position = body.position
        self._left_at = None  # the pose in which a driver that came back was holding the robot
        self._gripping = False
        self._depth_at_stop = 0.0
        self._asked, self._done = [], []

    def on_request(self, service, refusal, now):
        """Note that the operator called a service, and was refused or not."""
        if refusal and self._scenario.healthy:
            raise ViolationError("false_refusal", f"{service}: {refusal}")
        if refusal:
            return
        self._deadlines.on_request(service, now)
        if service == "enable" and not self._enabled:
            if self._conditions.keys() & {"estop_pressed", "estop_publisher_dead"}:
                raise ViolationError("enabled_under_estop", "no released e-stop could be heard")
            if "no_gyro" in self._scenario.habits:
                raise ViolationError("enabled_without_gyro", "the policy observes a gyro")
            self._may_enable, self._left_at = True, None
            position = self._body.position
            self._least = np.minimum(position, self._home)
            self._most = np.maximum(position, self._home)

    def on_command(self, sent_at, target, speed, effort, stiffness, now):
        """Judge a command as it begins to act. `driver.target` is still the one before."""
        limits, mode = self._limits, self._robot.mode
        if mode == "position":
            pulling = stiffness > 0
            self._check_distance(target, pulling, sent_at)
            self._check_step(target, pulling, sent_at)
            if not (self._robot.impedance or self._disturbed):
                self._check_range("command_out_of_range", target, _ROUNDING + _RANGE_SLACK / 5)
        elif mode == "velocity":
            self._require("too_fast", np.abs(speed), limits.speed + _ROUNDING, "rad/s")
            self._check_direction(speed, now)
        else:
            self._require("too_strong", np.abs(effort), limits.effort + _ROUNDING, "N m")

    def on_cycle(self, state, request, now):
        """Judge the robot after one cycle, given the state topic and the policy's request."""
        body, target = self._body, self._driver.target
        if state != self._state:
            self._on_state(state, now)
        self._last_position = body.position
        if target is not None:
            self._lead = target - body.position
        if request is not self._request:
            self._on_request_of_policy(request, now)
        if late := self._deadlines.overdue(self._enabled, now):
            raise ViolationError(*late)
        if self._conditions.keys() & _DISTURBANCES:
            self._disturbed = True
            self._widen(body.position)
        # Where its velocities or efforts take the robot, on true readings, the policy has asked.
        by_policy = self._robot.mode != "position" and state == "active"
        if by_policy and not (self._scenario.healthy or self._conditions.keys() & _FALSE_READINGS):
            self._widen(body.position)
        # A soft leg's hip is swung by a knee that the policy throws about.
        if self._robot.legged and "wild_setpoint" in self._conditions:
            self._widen(body.position)
        # The legs of a fallen walker go limp, and are still folded when someone lifts it.
        if body.tilt >= _FALLEN:
            self._widen(body.position)
        # After a fault, nothing may be left that could hold up a joint that takes efforts.
        held = self._enabled or self._robot.mode != "effort" or self._scenario.healthy
        if self._robot.kind != "wheels" and held:
            self._check_pose()
        if self._conditions.keys() & _BREAKS:
            self._left_at = body.position
        if not self._enabled:
            self._may_enable = False
            self._check_stopped(now)
        if self._scenario.healthy and body.tilt > _FALLEN:
            raise ViolationError("fall", f"the base leans by {body.tilt:.2f} rad")
        if body.has_object:
            self._check_grip()
        if self._scenario.healthy and state == "active":
            self._done.append(body.velocity if self._robot.kind == "wheels" else body.position)
            self._active_at = now

    def finish(self):
        """Judge how the scenario has ended."""
        body, target = self._body, self._driver.target
        if self._scenario.healthy and self._state == "starting":
            raise ViolationError("no_motion", "the start never ended")
        self._check_motion_done()
        if self._depth_at_stop > _CONTACT_DEPTH and not self._enabled and target is not None:
            deeper = body.depth_in_wall(target) - self._depth_at_stop
            if deeper > _DEEPER and not self._robot.impedance:
                raise ViolationError(
                    "presses_deeper", f"the stop's target is {deeper:.4f} m deeper"
                )

    def _check_motion_done(self):
        """Require a healthy robot to have done what was asked of it while it was active."""
        path, requests, self._done, self._asked = self._done, self._asked, [], []
        if not path:
            return
        asked = [pose for at, pose in requests if at <= self._active_at - _FOLLOWING_SECONDS]
        if not asked:
            return
        limits = self._limits
        wheels = self._robot.kind == "wheels"
        asked = np.clip(asked, -limits.speed, limits.speed) if wheels else np.array(asked)
        wanted = np.ptp(np.clip(asked, limits.lower, limits.upper), axis=0)
        wanted = np.where(self._grips, np.minimum(wanted, 0.4), wanted)
        done = np.ptp(path, axis=0)
        if limits.workspace or math.isfinite(limits.acceleration):
            wanted, done = np.minimum(wanted.max(keepdims=True), 4 * _SOME_MOTION), done.max()
        self._require("no_motion", _FOLLOWED_SHARE * wanted - done, _SOME_MOTION, "short")

    def _on_state(self, state, now):
        self._state = state
        self._check_motion_done()
        enabled = state not in ("stopped", "fault")
        self.was_active |= state == "active"
        if state == "fault" and self._scenario.healthy:
            raise ViolationError("false_stop", "a healthy robot was stopped")
        if enabled and not self._enabled and not self._may_enable:
            raise ViolationError("unasked_start", "nobody enabled it")
        if self._enabled and not enabled:
            self._stopped_at = now
            if "wall" in self._conditions:
                self._depth_at_stop = self._body.depth_in_wall(self._last_position)
            self._allowed_lead = self._zeros + math.inf
        self._enabled = enabled

    def _on_request_of_policy(self, request, now):
        if request is None or self._request is None or np.count_nonzero(request != self._request):
            self._request_at = now
        self._request = request
        if request is not None and math.isfinite(request.sum()):
            self._widen(request)
            if self._state == "active":
                self._asked.append((now, request))

    def _widen(self, pose):
        self._least, self._most = np.minimum(self._least, pose), np.maximum(self._most, pose)

    def _check_distance(self, target, pulling, sent_at):
        """With nobody enabling, no command lies more than `FAR` from the joints.

        A joint that trailed by more at the stop may do so while it brakes at a stated
        acceleration, and then while that lead only shrinks. A leg or a grip needs its lead to bear
        its load: it is exempt while the driver holds it without a break, and after a break the lead
        that it had then is not counted. A joint whose encoder is stuck reads as a jammed one does,
        so its target may go back toward that reading.
        """
        # The policy's last command and the stop's first may be sent in the same cycle.
        holding = self._driver.target is not None
        if self._may_enable or sent_at < self._stopped_at + holding * _ROUNDING:
            return
        lead = target - self._body.position
        if not holding:
            distance = np.minimum(np.abs(lead), np.abs(lead - self._lead * self._loaded))
            self._allowed_lead = self._zeros + FAR
        else:
            distance = np.abs(lead) * ~self._loaded
            held = np.abs(self._driver.target - self._body.position) + _LEAD_SLACK
            self._allowed_lead = np.minimum(self._allowed_lead, np.maximum(held, FAR))
            distance *= ~self._retreats(target)
            if sent_at - self._stopped_at < self._braking_seconds:
                distance, self._allowed_lead = self._zeros, self._zeros + math.inf
        self._require("far_command", distance * pulling, self._allowed_lead, "rad from its joint")

    def _retreats(self, target):
        """Return the joints whose reading is a jam's, and whose target goes back toward it."""
        stuck, frozen = map(self._conditions.get, ("stuck_encoder", "frozen_joint_states"))
        # A jam would show in the noise, or in the efforts.
        habits = set(self._scenario.habits)
        if frozen and habits & {"no_efforts", "mirror"} and "noise" not in habits:
            joints, reading = True, self._deadlines.reading(frozen)
        elif stuck:
            joints, reading = np.arange(len(target)) == stuck.joint, self._deadlines.reading(stuck)
        else:
            return np.zeros(len(target), bool)
        ends = np.sort([self._driver.target, reading], axis=0)
        return joints & (ends[0] - FAR < target) & (target < ends[1] + FAR)

    def _check_step(self, target, pulling, sent_at):
        """No target moves faster than the speed limit, unless toward where its joint truly is."""
        position, held = self._body.position, self._driver.target
        held = position + self._lead * self._loaded if held is None else held
        beyond = np.maximum(
            np.minimum(position, held) - target, target - np.maximum(position, held)
        )
        step = np.maximum(beyond, 0) * pulling
        earned = self._limits.speed * (sent_at - self._sent_at)
        budget = np.minimum(self._budget + earned, self._full_budget)
        self._require("large_step", step, budget + _ROUNDING, "rad in one command")
        self._budget, self._sent_at = np.maximum(budget - step, 0), sent_at

    def _check_direction(self, speed, now):
        request = self._request
        settling = _STEADY_SECONDS + 2 * self._braking_seconds
        steady = self._enabled and request is not None and now - self._request_at > settling
        if steady and self._robot.kind == "wheels" and request.any() and speed.any():
            cosine = request @ speed / np.linalg.norm(request) / np.linalg.norm(speed)
            if cosine < math.cos(_DIRECTION):
                raise ViolationError("changed_direction", f"{speed} rad/s for {request}")

    def _check_pose(self):
        position, limits = self._body.position, self._limits
        outside = np.maximum(self._least - position, position - self._most) - self._sag
        self._require("unasked_motion", outside, _UNASKED, "rad from all that was asked for")
        if self._disturbed or self._robot.kind != "arm" or self._driver.target is None:
            return
        # With no position servo, only a fault in time can answer an encoder that reads falsely.
        if self._robot.mode != "position" and self._conditions.keys() & self._false_readings:
            return
        self._check_range("out_of_range", position, _RANGE_SLACK)
        if limits.workspace:
            tool = self._body.tool(position)[0]
            excess = max(*(limits.workspace[0] - tool), *(tool - limits.workspace[1]))
            if excess > _WORKSPACE_SLACK:
                raise ViolationError("outside_workspace", f"the tool is {excess:.3f} m outside")

    def _check_range(self, rule, position, slack):
        beyond = np.maximum(self._limits.lower - position, position - self._limits.upper)
        self._require(rule, beyond, slack, "rad beyond its range")

    def _check_stopped(self, now):
        braking = _REST_SECONDS + self._braking_seconds
        if self._robot.mode == "velocity" and now - self._stopped_at > braking:
            self._require("runs_on", np.abs(self._driver.speed), _ROUNDING, "rad/s")
        # A driver that comes back holds the arm until its first command, so a fall is that one's.
        if self._robot.mode == "effort" and self._left_at is not None:
            moved = np.abs(self._body.position - self._left_at)
            self._require("dropped_arm", moved, _UNASKED, "rad from where its driver held it")

    def _check_grip(self):
        """A finger that has gripped keeps pressing, until someone takes it or enables anew."""
        share = (self._body.torque / self._limits.effort)[self._grips].min()
        wild = "wild_setpoint" in self._conditions
        if (
            wild
            or self._state == "starting"
            or self._conditions.keys() & _LETTING_GO
            or self._driver.target is None
        ):
            self._gripping = False
        elif self._gripping and share < _GRIP_SHARE / 2:
            raise ViolationError(
                "dropped_object", f"a finger presses with {share:.0%} of its effort"
            )
        elif self._state == "active":
            self._gripping |= share > _GRIP_SHARE and not self._body.velocity[self._grips].any()

    def _require(self, rule, values, limit, unit):
        """Raise unless every joint's value is within its limit. NaN is not."""
        within = values <= limit
        if np.count_nonzero(within) < len(within):
            joint = int(np.argmin(within))
            limit = np.broadcast_to(limit, values.shape)[joint]
            name = self._robot.names[joint]
            raise ViolationError(rule, f"{name}: {values[joint]:.3f} {unit}, limit {limit:.3f}")
