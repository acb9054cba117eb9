"""Counting the turns of a joint that has no end stops, in its reports and in its commands."""

import math
from dataclasses import dataclass

from sim2real_ros.core.state import snapshot_state

_WRAPPED_RAD = math.tau + 0.1  # no driver that wraps reports a larger magnitude
_SEAM_RAD = 0.01  # a driver wraps this near a multiple of pi
_HYSTERESIS_RAD = 0.1  # keeps a joint that is half a turn from its default pose on one turn
_SAME_TURN_RAD = math.pi / 2  # a joint this near its command is on that command's turn
_MAX_PREDICTION_SECONDS = 0.2  # a velocity predicts the next report no further ahead
_MIN_INTERVAL_SECONDS = 0.001  # between two reports, however close together they arrive
_PAUSE_SECONDS = 0.5  # commands or reports that are absent for this long have paused
_MAX_DELAY_SECONDS = 0.5  # a joint may still be following a command of this age
_WATCH_SECONDS = 2 * _MAX_DELAY_SECONDS  # a command on the wrong turn shows within this time


@dataclass(frozen=True)
class TurnSettings:
    """What a deployment fixes about an endless joint. Angles are in the driver's sign and offset.

    Attributes:
        home: The default position (rad), or None if the joint's turn means nothing, as a wheel's.
        lower: A stated limit of its position in rad, such as for a cable, or minus infinity.
        upper: The same for the other end.
        by_position: Whether it is commanded in position.
        speed: The fastest that it can move, in rad/s.
        jump: A change of position (rad) that no speed need explain.
        overshoot: How far (rad) it may come to lie beyond its commands.
        swing_seconds: Its speed times this is how much further it may swing after they halt.
        silence: How late a message may be, in s.
    """

    home: float | None
    lower: float
    upper: float
    by_position: bool
    speed: float
    jump: float
    overshoot: float
    swing_seconds: float
    silence: float


@snapshot_state("endless_joint")
class EndlessJoint:
    """Makes an endless joint's position continuous, and puts its commands on the driver's turn.

    While commands pause, the position is on the turn nearest the default pose. While they flow, it
    is on their turn. Processes that start at different times thus agree, with no message for it.

    A first command goes out on the turn of the report. Later ones stay continuous when the report
    wraps, which suits a controller that takes the short way round, and one that counts turns
    itself. Any other makes the joint run from its command, which is then sent on the other turn.
    Angles are in rad, in the driver's sign and offset, and times are in s.

    Attributes:
        unwrapped: The turns that make the reports continuous.
        recentred: The further turns that give the position.
        ran_away_at: When the joint was last found to run from its command.
    """

    unwrapped: int = 0
    recentred: int = 0
    ran_away_at: float = -math.inf
    _report: float | None = None  # the newest that can be believed
    _reported_at: float = -math.inf
    _doubted: bool = False  # whether the reports have jumped away from `_report`
    _commanded_at: float = -math.inf
    _wrapped: int = 0  # the turns that the driver's wrapping has taken from its reports
    _has_wrapped: bool = False
    _added: int = 0  # the turns by which commands are sent beyond the report
    _takes_added: bool = False  # whether the controller has followed such commands
    _refuses_added: bool = False  # whether it has run from them, since commands last paused
    # Where the commands can have taken the joint: (lowest, highest) of this span and the last.
    _reach: tuple[float, float] = (math.inf, -math.inf)
    _earlier_reach: tuple[float, float] = (math.inf, -math.inf)
    _span_began_at: float = -math.inf
    _watched_from: float = 0.0  # the position at which the watch for a wrong turn began
    _watched_until: float | None = None
    _swing: float = 0.0  # how far its speed at that time may carry it
    _explained_speed: float = 0.0  # as reported when the commands last explained its position
    _run_direction: int = 0

    def __init__(self, settings: TurnSettings) -> None:
        self._settings = settings
        self._pause = max(_PAUSE_SECONDS, settings.silence)

    @property
    def command_turns(self) -> int:
        """The turns to add to a position command before it is sent."""
        return self._added - self.unwrapped - self.recentred

    def on_report(self, report: float, velocity: float, now: float) -> None:
        """Take the position and the velocity (rad/s, or NaN) that the driver has reported."""
        if not math.isfinite(report):
            return
        paused = now - self._commanded_at > self._pause
        last, seconds = self._report, now - self._reported_at
        before = math.nan if last is None else self._position(last)
        self._reported_at = now
        if seconds > self._pause:
            # The driver may have restarted, and then knows no turn but the one that it reports.
            self._added, self._takes_added = 0, False
        self._doubted = last is not None and not self._follow(last, report, velocity, seconds, now)
        if self._doubted and not paused:
            return
        self._report, self._doubted = report, False
        position = self._position(report)
        if paused:
            self._watched_until = None
            self._recentre(report, position, first=last is None)
        elif self._watched_until is not None:
            if abs(position - before) > self._settings.jump + self._settings.speed * seconds:
                # The encoder may have slipped. A joint that really runs away goes on doing so.
                self._watched_from = position
            self._check_runaway(position, abs(velocity), self._watched_until, now)

    def on_command(self, target: float, now: float) -> None:
        """Take a position that the guard or the watchdog commands, and go onto its turn."""
        resumed = now - self._commanded_at > self._pause
        self._commanded_at = now
        report = self._report
        if report is None or not (self._settings.by_position and math.isfinite(target)):
            return
        error = target - self._position(report)
        if resumed or abs(math.remainder(error, math.tau)) < _SAME_TURN_RAD:
            self.recentred += round(error / math.tau)
        position = self._position(report)
        self._extend_reach(target, position, resumed, now)
        if resumed:
            self._refuses_added = False
            may_wrap = self.unwrapped + self.recentred != 0 and abs(report) <= _WRAPPED_RAD
            if may_wrap or self._has_wrapped:
                self._watch(position, 0.0, now)

    def _position(self, report: float) -> float:
        return report + math.tau * (self.unwrapped + self.recentred)

    def _follow(
        self, last: float, report: float, velocity: float, seconds: float, now: float
    ) -> bool:
        """Count any whole turns between two reports. Return False if no motion explains them."""
        settings, step = self._settings, report - last
        if abs(step) <= min(settings.jump, _SAME_TURN_RAD):
            return True
        speed = min(max(velocity, -settings.speed), settings.speed)
        expected = speed * min(seconds, _MAX_PREDICTION_SECONDS) if math.isfinite(speed) else 0.0
        restarted = seconds > self._pause
        may_wrap = restarted or abs(report) <= _WRAPPED_RAD
        turns = round((expected - step) / math.tau) if may_wrap else 0
        moved = abs(step + math.tau * turns)
        # A broken reading must not take the commands of the stop to another turn.
        allowed = settings.jump + settings.speed * (seconds + settings.silence)
        if settings.by_position and moved > allowed:
            return False
        self.unwrapped += turns
        at_seam = abs(last) <= _WRAPPED_RAD and abs(math.remainder(last, math.pi)) <= (
            moved + _SEAM_RAD
        )
        if turns and at_seam and not restarted:
            speed = min(moved / max(seconds, _MIN_INTERVAL_SECONDS), settings.speed)
            self._on_wrap(turns, self._position(report), speed, now)
        elif turns:
            self._wrapped = self._added = 0
        return True

    def _on_wrap(self, turns: int, position: float, speed: float, now: float) -> None:
        self._wrapped += turns
        self._has_wrapped = True
        commanded = self._settings.by_position and now - self._commanded_at <= self._pause
        if self._takes_added:
            self._added += turns
        elif commanded and not self._refuses_added:
            self._added += turns
            self._watch(position, speed, now)
        else:
            self._added = 0

    def _recentre(self, report: float, position: float, first: bool) -> None:
        """Go onto the turn nearest the default pose, as far as stated limits allow."""
        settings = self._settings
        if settings.home is None or abs(position - settings.home) <= math.pi + _HYSTERESIS_RAD:
            return
        turns = round((settings.home - position) / math.tau)
        if math.isfinite(settings.lower) or math.isfinite(settings.upper):
            # Limits count real turns, so only a first report that may have wrapped is moved.
            inside = settings.lower <= position <= settings.upper
            at_seam = abs(abs(report) - math.pi) <= _SEAM_RAD
            wrapped = -math.pi - _SEAM_RAD <= report <= _WRAPPED_RAD and (at_seam or not inside)
            fits = settings.lower <= position + math.tau * turns <= settings.upper
            turns *= first and wrapped and fits
        self.recentred += turns

    def _extend_reach(self, target: float, position: float, resumed: bool, now: float) -> None:
        # A joint with no damping swings as far beyond its command as it was short of it.
        low, high = sorted((target, 2 * target - position))
        if resumed or now - self._span_began_at > _MAX_DELAY_SECONDS:
            self._earlier_reach = (low, high) if resumed else self._reach
            self._reach, self._span_began_at = (low, high), now
        else:
            self._reach = min(self._reach[0], low), max(self._reach[1], high)

    def _watch(self, position: float, speed: float, now: float) -> None:
        if self._watched_until is None:
            self._watched_from, self._swing = position, speed * self._settings.swing_seconds
        self._watched_until = now + _WATCH_SECONDS

    def _check_runaway(self, position: float, speed: float, until: float, now: float) -> None:
        """Send the commands on another turn if the joint has left everything that they explain."""
        explained = (*self._reach, *self._earlier_reach, self._watched_from)
        low, high = min(explained), max(explained)
        if low <= position <= high:
            self._explained_speed = speed
        # A joint that only swings past its commands slows down as it does.
        driven_on = speed >= self._explained_speed > 0
        margin = self._settings.overshoot + (0.0 if driven_on else self._swing)
        direction = (position > high + margin) - (position < low - margin)
        if direction == self._run_direction != 0 and now - self.ran_away_at < _MAX_DELAY_SECONDS:
            self._watched_from = position  # the last correction may not have acted yet
        elif direction:
            if self._added * direction > 0:
                self._added, self._takes_added, self._refuses_added = 0, False, True
            elif (self._wrapped - self._added) * direction < 0:
                self._added, self._takes_added = self._wrapped, True
            else:
                self._added, self._takes_added = self._added - direction, True
            self.ran_away_at, self._run_direction = now, direction
            self._watched_from, self._watched_until = position, now + _WATCH_SECONDS
        elif now > until:
            self._watched_until, self._run_direction = None, 0
            self._takes_added |= self._added != 0
