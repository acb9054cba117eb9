"""Stepping a policy that may fail, or answer too late."""

from collections.abc import Callable
from typing import Any

import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.policy.loaded_policy import ActionCorrection
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, Proposal, ShadowInput
from sim2real_ros.runtime.policy_loading import load_initial_policy
from sim2real_ros.runtime.profiles import ProfileRegistry, blend_name
from sim2real_ros.runtime.swapping.comparison import target_difference
from sim2real_ros.runtime.swapping.trials import OutputChecks, Probation, ShadowTrial
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.limits import SafetyLimits


class Steps:
    """`overdue` has the seat's number and the run of each answer that has just come too late."""

    def __init__(self) -> None:
        self.overdue: list[list[int]] = []

    def timed(self, seat: DeployedPolicy, step: Callable[[], Proposal]) -> Proposal:
        try:
            return step()
        except InferenceTimeoutError:
            self.overdue.append([seat.number, seat.pilot.policy.network.runs])
            raise

    def judged(
        self,
        seat: DeployedPolicy,
        conduct: OutputChecks,
        cue: ShadowInput,
        step: Callable[[], Proposal],
    ) -> Proposal | None:
        try:
            proposal = self.timed(seat, step)
        except InferenceTimeoutError:
            proposal = None
        except Exception as error:  # A plug-in's term may raise anything.
            conduct.fail(f"it failed on the robot's inputs ({error})")
            return None
        conduct.check(proposal, cue.period)
        return proposal

    def backup(
        self, seat: DeployedPolicy, limits: SafetyLimits, cue: ShadowInput
    ) -> Proposal | None:
        """What an earlier policy would send. None if it has failed, and then it starts afresh."""
        conduct = OutputChecks(limits)
        proposal = self.judged(seat, conduct, cue, lambda: seat.step_standby(cue))
        if conduct.failure:
            seat.enter_standby()
        return None if conduct.failure else proposal


# The live policy, the one before it and a newcomer, and how the robot changes hands.


class SwapManager:
    """`cue` is of the tick that those beside the live policy have yet to take.

    `refusal` is why the last audition failed, and `news` what is still to be told.
    """

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded, self.profiles = loaded, ProfileRegistry(loaded)
        self.live = load_initial_policy(loaded)
        self.live.proven = True
        self.previous: DeployedPolicy | None = None
        # The last policy that passed its probation, while neither of those two has.
        self._reserve: DeployedPolicy | None = None
        self.trial: ShadowTrial | None = None
        self.probation: Probation | None = None
        self.shadow_input: ShadowInput | None = None
        self.shadowed = False
        self.refusal: str | None = None
        self.messages: list[str] = []
        self.steps = Steps()
        self.sent = self.live.proposal
        self._setpoint: JointTargets | None = None
        self._command: JointTargets | None = None
        self._seats = self._starts = self._cues = 0

    @property
    def policies(self) -> list[DeployedPolicy]:
        return [each for each in (self.live, self.previous, self._reserve, self.candidate) if each]

    @property
    def candidate(self) -> DeployedPolicy | None:
        return self.trial.candidate if self.trial else None

    @property
    def limits(self) -> SafetyLimits:
        return self._limits(self.live)

    @property
    def period(self) -> float:
        return self.live.profile.period

    @property
    def position(self) -> Vector:
        return self.sent.position

    @property
    def tool_target(self) -> pin.SE3:
        return self.live.pilot.tool_target

    def profiles_json(self, *others: DeployedPolicy) -> dict[str, Any]:
        """What the guard must know before any of them takes the robot."""
        return {
            x.profile_key: x.profile.to_json() for x in (*self.policies, *others) if x.profile_key
        }

    def targets(self, stamp: int, held: Vector | None = None) -> JointTargets:
        """The setpoint: the last that was decided, or one that holds the robot there."""
        tuning = self.live.profile_key
        if self.probation and self.previous:
            tuning = blend_name(tuning, self.previous.profile_key, self.probation.share)
        if held is not None:
            return JointTargets(stamp, held, profile=tuning)
        self._setpoint = JointTargets(stamp, self.sent.position, self.sent.drive, profile=tuning)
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

    def move_joints(self, position: Vector) -> None:
        self.sent = self.live.move_joints(position)

    def on_command(self, command: JointTargets) -> None:
        self._command = command

    def act(
        self,
        tick: TickResult,
        senses: RobotObservation,
        now: float,
        aimless: bool = False,
        adjust: ActionCorrection | None = None,
    ) -> None:
        """`aimless`: there is no goal. Raises OverdueError if no policy has answered."""
        cue = None
        if self.trial or self.probation or self.shadowed:
            self._cues += 1
            cue = self.live.shadow_input(self._cues, self._starts, senses, self.sent, aimless)
        if cue and self.probation and self.previous:
            self.sent = self._act_backed(tick, cue, self.probation, self.previous, now, adjust)
        else:
            self.sent = self.steps.timed(self.live, lambda: self.live.act(tick, senses, adjust))
        self.shadow_input = cue

    def step_standby(self, newcomer_ready: bool) -> None:
        """After a tick's setpoint has gone out: the others take their step."""
        cue, self.shadow_input = self.shadow_input, None
        if cue and self.probation and self.previous:
            self._attend_probation(cue, self.probation, self.previous)
        if not (cue and newcomer_ready and (audition := self.trial)):
            return
        seat = audition.candidate
        proposal = self.steps.judged(seat, audition, cue, lambda: seat.step_standby(cue))
        if proposal and not audition.failure and self.sent.finite:
            audition.compare(self._apart(seat, cue, proposal), cue.period)
        blending = self.probation and self.probation.share < 1
        if audition.failure:
            self.refuse(audition.failure)
        elif audition.finished and (audition.kind == "rollback" or not blending):
            self.switch(blend=True)

    def offer(self, seat: DeployedPolicy, kind: str, now: float) -> None:
        """`kind` is as for an `Audition`."""
        self.refuse("a rollback came first" if kind == "rollback" else "another swap came first")
        self.profiles.admit(self.profiles_json(seat))
        if kind != "rollback":
            seat.number = self._seats = self._seats + 1
        keys = self._loaded.deployment.swap
        self.trial, self.refusal = ShadowTrial(seat, self._limits(seat), keys, kind, now), None
        if kind == "rollback" and self.probation:
            self.trial.skip_history()
        else:
            seat.enter_standby()

    def refuse(self, reason: str) -> None:
        if self.trial:
            self.refusal = f"{self.trial.candidate.name} was refused, as {reason}."
            self.messages.append(self.refusal)
            self.trial = None

    def switch(self, blend: bool) -> None:
        """The newcomer takes over: at once only if the guard will start the robot anew."""
        if not (audition := self.trial):
            return
        seat, back = audition.candidate, audition.kind == "rollback"
        blended = self.probation.share if self.probation and back else 1.0
        proven = [x for x in (self.previous, self._reserve) if x and x.proven and x is not seat]
        self._reserve = None if self.live.proven else next(iter(proven), None)
        self.live, self.previous, self.trial = seat, self.live, None
        self.previous.enter_standby(self._starts)
        self._begin_probation(audition.kind, blend, round(1 - blended, 6))
        if not (blend and audition.finished):
            seat.reset(self.position)
        if not blend:
            self.sent = seat.proposal
        self.messages.append(f"{seat.name} is live{' again' * back}.")

    def _begin_probation(self, kind: str, blend: bool, share: float = 0.0) -> None:
        """A blend that is turned back goes on from the `share` that it had come to."""
        keys = self._loaded.deployment.swap
        self.probation = Probation(self.limits, keys, kind, blend, self.live.proven)
        self.probation.share = max(self.probation.share, share)

    def _attend_probation(
        self, cue: ShadowInput, probation: Probation, previous: DeployedPolicy
    ) -> None:
        backup = self._backup(previous, cue)
        if backup and self.sent.finite:
            probation.compare(self._apart(previous, cue, backup), cue.period)
        if probation.seconds_left <= 0 and not probation.failure:
            self.live.proven, self.probation, self._reserve = True, None, None

    def _act_backed(
        self,
        tick: TickResult,
        cue: ShadowInput,
        probation: Probation,
        previous: DeployedPolicy,
        now: float,
        adjust: ActionCorrection | None,
    ) -> Proposal:
        live, measured = self.live, cue.observation.joints.position
        setpoint, command = self._setpoint, self._command
        if setpoint and command and setpoint.stamp == command.stamp:
            probation.check_clamps(setpoint, command, now)
        if probation.shared and cue.output is not None:
            live.follow(cue)
        own = self.steps.judged(
            live, probation, cue, lambda: live.act(tick, cue.observation, adjust)
        )
        probation.advance(cue.period)
        if probation.failure and (backup := self._fall_back(tick, cue, probation.failure)):
            return backup
        probation.shared = own is None or probation.share < 1
        backup = self._backup(previous, cue) if probation.shared else None
        servo = self.profiles.servo(self.targets(0, measured).profile)
        return probation.blend(own, backup, servo, cue.observation.joints)

    def _fall_back(self, tick: TickResult, cue: ShadowInput, cause: str) -> Proposal | None:
        """To the previous policy, or if that fails too to the reserve. None if neither answers."""
        for seat in filter(None, (self.previous, self._reserve)):
            if backup := self._backup(seat, cue):
                tick.observation, tick.action = seat.tick.observation, seat.tick.action
                self.messages.append(
                    f"{self.live.name} was rolled back, as {cause}. {seat.name} is live."
                )
                if self.candidate is seat:
                    self.trial = None
                self.refuse("the policy that it was compared with was rolled back")
                self.live, self.previous = seat, None if seat.proven else self._reserve
                self.probation = self._reserve = None
                if self.previous:
                    self._begin_probation("forced", blend=False)
                return backup
        return None

    def _backup(self, seat: DeployedPolicy, cue: ShadowInput) -> Proposal | None:
        return self.steps.backup(seat, self._limits(seat), cue)

    def _apart(self, seat: DeployedPolicy, cue: ShadowInput, proposal: Proposal) -> Vector:
        return target_difference(self.limits, cue, self.sent, seat, proposal)

    def _limits(self, seat: DeployedPolicy) -> SafetyLimits:
        return self.profiles.limits(seat.profile_key) or self._loaded.limits
