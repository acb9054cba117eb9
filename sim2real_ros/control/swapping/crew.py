"""The live policy, the one before it and a newcomer, and how the robot changes hands."""

from collections.abc import Callable
from typing import Any

import pinocchio as pin

from sim2real_ros.control.pilot import Tick
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.swapping.disagreement import difference
from sim2real_ros.control.swapping.fit import own_seat
from sim2real_ros.control.swapping.seat import Cue, Proposal, Seat
from sim2real_ros.control.swapping.trials import Audition, Conduct, Probation
from sim2real_ros.control.tunings import Tunings, blend_name
from sim2real_ros.policy.network import OverdueError
from sim2real_ros.policy.situation import Senses
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.limits import SafetyLimits


class Crew:
    """`cue` is of the tick that those beside the live policy have yet to take.

    `refusal` is why the last audition failed, `news` what is still to be told, and `overdue` the
    seat and the run of each answer that has just come too late.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup, self.tunings = setup, Tunings(setup)
        self.live = own_seat(setup)
        self.previous: Seat | None = None
        self.audition: Audition | None = None
        self.probation: Probation | None = None
        self.cue: Cue | None = None
        self.shadowed = False
        self.refusal: str | None = None
        self.news: list[str] = []
        self.overdue: list[list[int]] = []
        self.sent = self.live.proposal
        self._setpoint: JointTargets | None = None
        self._command: JointTargets | None = None
        self._seats = self._starts = self._cues = 0

    @property
    def seats(self) -> list[Seat]:
        return [each for each in (self.live, self.previous, self.newcomer) if each]

    @property
    def newcomer(self) -> Seat | None:
        return self.audition.seat if self.audition else None

    @property
    def limits(self) -> SafetyLimits:
        return self._limits(self.live)

    @property
    def period(self) -> float:
        return self.live.traits.period

    @property
    def position(self) -> Vector:
        return self.sent.position

    @property
    def tool_target(self) -> pin.SE3:
        return self.live.pilot.tool_target

    def traits(self, *others: Seat) -> dict[str, Any]:
        """What the guard must know before any of them takes the robot."""
        return {x.tuning: x.traits.written() for x in (*self.seats, *others) if x.tuning}

    def targets(self, stamp: int, held: Vector | None = None) -> JointTargets:
        """The setpoint: the last that was decided, or one that holds the robot there."""
        tuning = self.live.tuning
        if self.probation and self.previous:
            tuning = blend_name(tuning, self.previous.tuning, self.probation.share)
        if held is not None:
            return JointTargets(stamp, held, tuning=tuning)
        self._setpoint = JointTargets(stamp, self.sent.position, self.sent.drive, tuning=tuning)
        return self._setpoint

    def reset(self, position: Vector) -> None:
        """The guard has handed the robot over, so no blend has anything left to smooth."""
        self.live.reset(position)
        self.sent, self._starts = self.live.proposal, self._starts + 1
        if self.probation:
            self.probation.restart()

    def restart(self) -> None:
        """Clear the policies' memory, and keep the targets."""
        pilot, self._starts = self.live.pilot, self._starts + 1
        pilot.policy.reset(pilot.position)

    def move_to(self, pose: pin.SE3) -> None:
        self.sent = self.live.move_to(pose)

    def note_command(self, command: JointTargets) -> None:
        self._command = command

    def act(self, tick: Tick, senses: Senses, now: float) -> None:
        """Raises OverdueError if no policy has answered."""
        cue = None
        if self.audition or self.probation or self.shadowed:
            self._cues += 1
            cue = self.live.cue(self._cues, self._starts, senses, self.sent)
        if cue and self.probation and self.previous:
            self.sent = self._act_backed(tick, cue, self.probation, self.previous, now)
        else:
            self.sent = self._timed(self.live, lambda: self.live.act(tick, senses))
        self.cue = cue

    def attend(self, newcomer_ready: bool) -> None:
        """After a tick's setpoint has gone out: the others take their step."""
        cue, self.cue = self.cue, None
        if cue and self.probation and self.previous:
            backup = self._backup(self.previous, cue)
            if backup and self.previous.stepped and self.sent.finite:
                self.probation.compare(self._apart(self.previous, cue, backup), backup.seconds)
            self.probation = self.probation if self.probation.left > 0 else None
        if not (cue and newcomer_ready and (audition := self.audition)):
            return
        seat = audition.seat
        proposal = self._tried(seat, audition, lambda: seat.keep_up(cue))
        audition.judge(proposal, cue.period)
        if proposal and seat.stepped and not audition.failure and self.sent.finite:
            audition.compare(self._apart(seat, cue, proposal), proposal.seconds)
        if audition.failure:
            self.refuse(audition.failure)
        elif audition.over and (audition.kind == "rollback" or not self._blending):
            self.switch(moving=True)

    def offer(self, seat: Seat, kind: str, now: float) -> None:
        """`kind` is as for an `Audition`."""
        self.refuse("a rollback came first" if kind == "rollback" else "another swap came first")
        self.tunings.admit(self.traits(seat))
        if kind != "rollback":
            seat.number = self._seats = self._seats + 1
        if not self.probation or seat is not self.previous:
            seat.rest()
        keys = self._setup.deployment.swap
        self.audition, self.refusal = Audition(seat, self._limits(seat), keys, kind, now), None
        if kind == "rollback" and self.probation:
            self.audition.waive_history()

    def refuse(self, reason: str) -> None:
        if self.audition:
            self.refusal = f"{self.audition.seat.name} was refused, as {reason}."
            self.news.append(self.refusal)
            self.audition = None

    def switch(self, moving: bool) -> None:
        """The newcomer takes over: by a blend if the robot is `moving`, and otherwise at once."""
        if not (audition := self.audition):
            return
        keys, seat, back = self._setup.deployment.swap, audition.seat, audition.kind == "rollback"
        blended = self.probation.share if self.probation and back else 1.0
        self.live, self.previous, self.audition = seat, self.live, None
        self.previous.rest(self._starts if moving else None)
        self.probation = Probation(self.limits, keys, audition.kind, moving)
        # A blend that is turned back goes on from where it had come to.
        self.probation.share = max(self.probation.share, round(1 - blended, 6))
        if not moving:
            seat.reset(self.position)
            self.sent = seat.proposal
        self.news.append(f"{seat.name} is live{' again' * back}.")

    @property
    def _blending(self) -> bool:
        return bool(self.probation and self.probation.share < 1)

    def _apart(self, seat: Seat, cue: Cue, proposal: Proposal) -> Vector:
        integrating = seat.integrating | self.live.integrating
        return difference(self.limits, integrating, cue, self.sent, proposal)

    def _limits(self, seat: Seat) -> SafetyLimits:
        return self.tunings.limits(seat.tuning) or self._setup.limits

    def _act_backed(
        self, tick: Tick, cue: Cue, probation: Probation, previous: Seat, now: float
    ) -> Proposal:
        live, measured = self.live, cue.senses.joints.position
        setpoint, command = self._setpoint, self._command
        if setpoint and command and setpoint.stamp == command.stamp:
            probation.watch_guard(setpoint, command, now)
        if probation.shared and cue.output is not None:
            live.follow(cue)
        own = self._tried(live, probation, lambda: live.act(tick, cue.senses))
        probation.judge(own, cue.period)
        probation.advance(cue.period)
        sound = own is not None and not probation.failure
        backup = None if sound and probation.share >= 1 else self._backup(previous, cue)
        probation.shared = backup is not None
        if backup and probation.failure:
            tick.observation, tick.action = previous.tick.observation, previous.tick.action
            self._fall_back(previous, probation.failure)
            return backup
        spring = self.tunings.servo(self.targets(0, measured).tuning).spring
        if own and backup:
            return backup.toward(own, probation.share)
        if only := own or backup:
            return only.under(spring, measured)
        raise OverdueError

    def _fall_back(self, previous: Seat, cause: str) -> None:
        failed, self.live = self.live, previous
        self.previous = self.probation = None
        self.news.append(f"{failed.name} was rolled back, as {cause}. {previous.name} is live.")
        if self.newcomer is previous:
            self.audition = None
        self.refuse("the policy that it was compared with was rolled back")

    def _backup(self, previous: Seat, cue: Cue) -> Proposal | None:
        """None if it has failed too, after which it starts afresh."""
        conduct = Conduct(self._limits(previous))
        proposal = self._tried(previous, conduct, lambda: previous.keep_up(cue))
        conduct.judge(proposal, cue.period)
        if conduct.failure:
            previous.rest()
        return None if conduct.failure else proposal

    def _tried(self, seat: Seat, conduct: Conduct, step: Callable[[], Proposal]) -> Proposal | None:
        try:
            return self._timed(seat, step)
        except OverdueError:
            return None
        except Exception as error:  # A plug-in's term may raise anything.
            conduct.fail(f"it failed on the robot's inputs ({error})")
            return None

    def _timed(self, seat: Seat, step: Callable[[], Proposal]) -> Proposal:
        try:
            return step()
        except OverdueError:
            self.overdue.append([seat.number, seat.pilot.policy.network.runs])
            raise
