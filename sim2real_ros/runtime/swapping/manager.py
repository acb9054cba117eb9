"""Switches between policies while the robot moves: shadow trial, blend, probation and rollback."""

from typing import Any

from sim2real_ros.config.deployment import SwapSection
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.observation import RequiredInputs
from sim2real_ros.runtime import events
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, PolicyOutput, PolicySlot, Proposal
from sim2real_ros.runtime.profiles import ProfileRegistry, blend_name
from sim2real_ros.runtime.swapping import standby
from sim2real_ros.runtime.swapping.probation import Probation
from sim2real_ros.runtime.swapping.standby import ShadowInput, target_difference
from sim2real_ros.runtime.swapping.trials import OutputChecks, ShadowTrial, SwapKind
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.tasks.task import RunPolicy

# How long a candidate waits for its inputs.
_INPUT_TIMEOUT_SECONDS = 4.0
# How long, beyond the length of its trial, a candidate waits for the live policy to act.
_TRIAL_TIMEOUT_SECONDS = 10.0


@snapshot_state("swap_manager")
class SwapManager:
    """Replaces the policy in a `PolicySlot` with a loaded candidate, without a jolt.

    The candidate first runs beside the live policy in a shadow trial. It then goes live on
    probation: its targets are blended in, and the last proven policy keeps running in standby, to
    be compared with and to take over on the very tick on which the new one fails.
    """

    _slot: PolicySlot
    profiles: ProfileRegistry
    previous: DeployedPolicy | None = None
    # The last proven policy, kept while neither the live nor the previous policy is proven.
    _reserve: DeployedPolicy | None = None
    trial: ShadowTrial | None = None
    probation: Probation | None = None
    # The last tick, until the standby policies have stepped on it.
    shadow_input: ShadowInput | None = None
    # What the user's shadow policy observes. That policy itself runs in a worker process.
    shadow_requirements: RequiredInputs | None = None
    refusal: str | None = None  # why the last trial failed
    _log_messages: list[str]
    _policy_count: int = 0
    _input_count: int = 0

    def __init__(self, slot: PolicySlot, profiles: ProfileRegistry, settings: SwapSection) -> None:
        self._slot = slot
        self.profiles = profiles
        self._settings = settings
        self._log_messages = []

    @property
    def live(self) -> DeployedPolicy:
        """The policy that commands the robot."""
        return self._slot.policy

    @property
    def candidate(self) -> DeployedPolicy | None:
        """The policy that is in its shadow trial."""
        return self.trial.candidate if self.trial else None

    @property
    def fallback(self) -> DeployedPolicy | None:
        """The policy that a probation compares with and rolls back to: the last proven one."""
        return self._reserve or self.previous

    @property
    def probation_notice(self) -> str | None:
        """A sentence on what the live policy has yet to do to be proven, if anything."""
        if not (self.probation and self.fallback and self.probation.seconds_left > 0):
            return None
        exercise = "followed velocity commands" if self.live.profile.takes_velocity else "moved"
        return (
            f"It is on probation until it has {exercise} for {self.probation.seconds_left:.3g} s, "
            f"and {self.fallback.name} takes over if it fails."
        )

    @property
    def policies(self) -> list[DeployedPolicy]:
        """Every policy that is live or may become so, the live one first."""
        return list(filter(None, (self.live, self.previous, self._reserve, self.candidate)))

    @property
    def limits(self) -> SafetyLimits:
        """The safety limits for the live policy's rate and gains."""
        return self.profiles.limits_or_default(self.live.profile_key)

    @property
    def in_progress(self) -> bool:
        """Whether any policy runs in standby, so that `step_live` must wrap the live step."""
        return bool(self.trial or self.probation or self.shadow_requirements or self.shadow_input)

    @property
    def profile_name(self) -> str:
        """The name of the control profile for the next setpoint. In a blend it names two."""
        key = self._slot.policy.profile_key
        if self.probation and self.previous:
            return blend_name(key, self.previous.profile_key, self.probation.share)
        return key

    def profiles_json(self, *others: DeployedPolicy) -> dict[str, Any]:
        """Return the profiles that the guard needs before any of the policies can go live."""
        policies = [policy for policy in (*self.policies, *others) if policy.profile_key]
        return {policy.profile_key: policy.profile.to_json() for policy in policies}

    def take_log_message(self) -> str | None:
        """Return the log messages since the last call, joined."""
        message = " ".join(self._log_messages)
        self._log_messages.clear()
        return message or None

    def handle(self, event: events.Event, now: float) -> None:
        """Process a request to swap, roll back or shadow, or a recorded inference timeout."""
        match event:
            case events.ForcedSwapRequested(candidate):
                self._start_trial(candidate, "forced", now)
            case events.SwapRequested(candidate):
                self._start_trial(candidate, "swap", now)
            case events.RollbackRequested() if self.previous:
                self._start_trial(self.previous, "rollback", now)
            case events.SwapCancelled():
                self._refuse("a rollback came first")
            case events.ShadowChanged(required):
                self.shadow_requirements = RequiredInputs.from_json(required) if required else None
            case events.InferenceTimedOut(number, run):
                for policy in self.policies:
                    if policy.number == number:
                        policy.policy.network.overdue_run = run

    def step_live(self, request: RunPolicy, now: float) -> PolicyOutput:
        """Step the live policy during a swap, and keep its inputs for the standby policies.

        Raises:
            InferenceTimeoutError: No policy gave targets in time.
        """
        slot, tick = self._slot, None
        if self.trial or self.probation or self.shadow_requirements:
            self._input_count += 1
            tick = standby.capture_shadow_input(self._input_count, slot, request)
        if tick and self.probation and self.previous:
            output = self._step_on_probation(request, tick, self.probation, self.previous, now)
            slot.targets = output.targets
        else:
            output = slot.step(request.observation, request.correct_action)
        self.shadow_input = tick
        return output

    def step_standby(self, unmet: str | None, enabled: bool, idle: bool, now: float) -> None:
        """Step the fallback and the candidate, and end the trial if it is decided.

        Args:
            unmet: What the candidate needs and the robot does not supply, if anything.
            enabled: Whether the guard is enabled.
            idle: Whether the live policy has been waiting for a goal for a while.
            now: The time, in s.
        """
        tick, self.shadow_input = self.shadow_input, None
        if tick and self.probation and self.fallback:
            self._compare_with_fallback(tick, self.probation, self.fallback)
        if tick and self.trial and not unmet:
            self._step_candidate(tick, self.trial)
        if self.trial is None:
            return
        waited = now - self.trial.started_at
        if unmet and waited > _INPUT_TIMEOUT_SECONDS:
            self._refuse(unmet)
        elif not unmet and not enabled:
            self._switch(self.trial, blend=False)
        elif not unmet and idle and self.trial.kind != "swap":
            self._switch(self.trial, blend=True)
        elif waited > self.trial.seconds + _TRIAL_TIMEOUT_SECONDS:
            self._refuse(
                "the live policy did not act for long enough to be compared with it. "
                "Give it a goal, stop the robot, or force the swap"
            )

    def on_stop(self, fault: bool) -> None:
        """Roll back a policy that failed on its last tick. A `fault` restarts its probation."""
        if self.probation and self.probation.failure and self.fallback:
            self._hand_over(self.fallback, self.probation.failure)
            self._slot.targets = self.live.targets
        elif self.probation and fault and not self.live.proven:
            self.probation.seconds_left = self._settings.probation

    def _start_trial(self, candidate: DeployedPolicy, kind: SwapKind, now: float) -> None:
        self._refuse("a rollback came first" if kind == "rollback" else "another swap came first")
        self.profiles.admit(self.profiles_json(candidate))
        if kind != "rollback":
            candidate.number = self._policy_count = self._policy_count + 1
        limits = self.profiles.limits_or_default(candidate.profile_key)
        self.trial = ShadowTrial(candidate, limits, self._settings, kind, now)
        self.refusal = None
        # The previous policy is running if it is the fallback, or has a share in a blend.
        running = self.probation and (candidate is self.fallback or self.probation.share < 1)
        if kind == "rollback" and running:
            self.trial.skip_history()
        else:
            candidate.enter_standby()

    def _step_candidate(self, tick: ShadowInput, trial: ShadowTrial) -> None:
        live = self._slot.targets
        if self._step_checked(trial.candidate, trial, tick) and not trial.failure and live.finite:
            trial.compare(target_difference(trial.candidate, self.limits, tick, live), tick.period)
        blending = self.probation and self.probation.share < 1
        if trial.failure:
            self._refuse(trial.failure)
        elif trial.finished and (trial.kind == "rollback" or not blending):
            self._switch(trial, blend=True)

    def _refuse(self, reason: str) -> None:
        if self.trial:
            self.refusal = f"{self.trial.candidate.name} was refused, as {reason}."
            self._log_messages.append(self.refusal)
            self.trial = None

    def _switch(self, trial: ShadowTrial, blend: bool) -> None:
        """Make the candidate live. Skip the `blend` only if the guard will start the robot anew."""
        slot, new, old = self._slot, trial.candidate, self.live
        rollback = trial.kind == "rollback"
        # A rollback in mid-blend continues from the share that the blend had reached.
        share = round(1 - self.probation.share, 6) if self.probation and rollback else 0.0
        older = filter(None, (self.previous, self._reserve))
        proven = next((policy for policy in older if policy.proven and policy is not new), None)
        self._reserve = None if old.proven else proven
        if not rollback:
            # The successor of a forced policy differs from the last proven one just as much.
            new.forced = trial.kind == "forced" or (old.forced and not old.proven)
        slot.policy, self.previous = new, old
        self.trial = None
        old.enter_standby(slot.starts)
        self.probation = Probation(new, self.limits, self._settings, trial.kind, blend)
        self.probation.share = max(self.probation.share, share)
        if not (blend and trial.finished):
            new.reset(slot.targets.position)
        if not blend:
            slot.targets = new.targets
        self._log_messages.append(f"{new.name} is live{' again' if rollback else ''}.")
        self._log_messages += filter(None, [self.probation_notice])

    def _compare_with_fallback(
        self, tick: ShadowInput, probation: Probation, fallback: DeployedPolicy
    ) -> None:
        """Keep the fallback running, and end a probation that has been passed."""
        live, targets = self.live, self._slot.targets
        # A fallback that waits for a goal has no targets to compare with.
        if self._step_backup(fallback, tick) and fallback.standby.running and targets.finite:
            difference = target_difference(fallback, self.limits, tick, targets)
            probation.compare(difference, tick, live)
        probation.count_exercise(tick, live)
        if probation.passed:
            if not live.proven:
                self._log_messages.append(f"{live.name} has passed its probation.")
            live.proven = True
            self.probation = self._reserve = None

    def _step_on_probation(
        self,
        request: RunPolicy,
        tick: ShadowInput,
        probation: Probation,
        previous: DeployedPolicy,
        now: float,
    ) -> PolicyOutput:
        """Step the live policy, and blend its targets with the previous policy's or roll back."""
        setpoint, command = self._slot.setpoint, self._slot.command
        if setpoint and command and setpoint.stamp == command.stamp:
            probation.check_clamps(setpoint, command, now)
        if probation.was_shared:
            standby.follow_sent_targets(self.live, tick)
        output = self._step_checked(self.live, probation, tick, request)
        probation.advance_blend(tick.period)
        if probation.failure and (fallback := self._roll_back(tick, probation.failure)):
            return fallback
        probation.was_shared = output is None or probation.share < 1
        backup = self._step_backup(previous, tick) if probation.was_shared else None
        servo, joints = self.profiles.servo(self.profile_name), tick.observation.joints
        targets = probation.blend(output.targets if output else None, backup, servo, joints)
        return output._replace(targets=targets) if output else PolicyOutput(targets)

    def _roll_back(self, tick: ShadowInput, cause: str) -> PolicyOutput | None:
        """Give this tick to the last proven policy, or else to the previous. None if both fail."""
        for policy in filter(None, (self._reserve, self.previous)):
            if targets := self._step_backup(policy, tick):
                self._hand_over(policy, cause)
                return PolicyOutput(targets, policy.standby.observation, policy.standby.action)
        return None

    def _hand_over(self, policy: DeployedPolicy, cause: str) -> None:
        """Unload the live policy for an earlier one, which is on probation unless it is proven."""
        message = f"{self.live.name} was rolled back, as {cause}. {policy.name} is live."
        self._log_messages.append(message)
        if self.candidate is policy:
            self.trial = None
        self._refuse("the policy that it was compared with was rolled back")
        self._slot.policy = policy
        self.previous = None if policy.proven else self._reserve
        self.probation = self._reserve = None
        if self.previous:
            self.probation = Probation(policy, self.limits, self._settings, "swap", blend=False)

    def _step_backup(self, policy: DeployedPolicy, tick: ShadowInput) -> Proposal | None:
        """Return what an earlier policy would send. If it fails, clear its history instead."""
        checks = OutputChecks(self.profiles.limits_or_default(policy.profile_key))
        output = self._step_checked(policy, checks, tick)
        if checks.failure:
            policy.enter_standby()
        return output.targets if output and not checks.failure else None

    def _step_checked(
        self,
        policy: DeployedPolicy,
        checks: OutputChecks,
        tick: ShadowInput,
        request: RunPolicy | None = None,
    ) -> PolicyOutput | None:
        """Step a policy under `checks`: live for a `request`, else in standby. None if it fails."""
        output = None
        try:
            if request:
                output = policy.step(request.observation, request.correct_action)
            else:
                output = PolicyOutput(standby.step_standby(policy, tick))
        except InferenceTimeoutError:
            self._slot.note_timeout(policy)
        except Exception as error:  # A plug-in's term may raise anything.
            checks.fail(f"it failed on the robot's inputs ({error})")
            return None
        checks.check(output.targets if output else None, tick.period)
        return output
