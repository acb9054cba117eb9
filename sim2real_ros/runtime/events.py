"""The events that drive the policy, guard and watchdog runtimes, and the runtimes' interface.

A runtime reads no clock, socket or file. Whatever happens to it arrives as an event with a time,
so the ROS nodes, the lock-step simulator and a replay all compute the same outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from typing_extensions import dataclass_transform

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.states import GuardState

# The guard and the watchdog run no model, and start sooner without these imports.
if TYPE_CHECKING:
    from sim2real_ros.residual.weights import Weights
    from sim2real_ros.runtime.deployed_policy import DeployedPolicy

Output = TypeVar("Output", covariant=True)
# Each event class, by its `kind`.
EVENT_TYPES: dict[str, type["Event"]] = {}


@dataclass_transform(frozen_default=True)
class Event:
    """Something that happens to a runtime. Every subclass becomes a frozen dataclass.

    `kind` is the name under which journals store the event, so it must never change.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        """Make the subclass a frozen dataclass, and register it under its `kind`."""
        cls.kind = kind
        EVENT_TYPES[kind] = dataclass(frozen=True)(cls)


# Passes an event to a runtime, at the current time.
Dispatch = Callable[[Event], object]


class Runtime(Protocol[Output]):
    """The logic of the policy, the guard or the watchdog, with no clock and no ROS."""

    def handle(self, event: Event, now: float) -> Output | None:
        """Process an event that arrived at `now` (s, monotonic), and return any output."""


class JournalledRuntime(Runtime[Output], Protocol[Output]):
    """A runtime whose events are recorded for replay: the policy's or the guard's."""

    @property
    def guard_state(self) -> GuardState:
        """The guard's state, as last seen by this runtime."""

    @property
    def side_events(self) -> Sequence[Event]:
        """Events that occurred inside the last `handle`. A replay must apply them before it."""

    @property
    def totals(self) -> dict[str, Any]:
        """Running counters, which every page of the journal repeats."""


class SensorReading(Event, kind="reading"):
    """A decoded message from the named source. For the joints, `value` is a `DriverState`."""

    source: str
    value: Any
    stamp: int = 0  # ns, from the message's header; 0 if it has none


# Events from one runtime to another. routing.py lists their senders and receivers.


class Setpoint(Event, kind="setpoint"):
    """The joint targets that the policy asks for."""

    targets: JointTargets


class CommandSent(Event, kind="command"):
    """The joint targets that the guard sent to the robot, after its limits."""

    targets: JointTargets


class GuardStateChanged(Event, kind="guard_state"):
    """The guard has entered this state."""

    state: GuardState


class DelayReported(Event, kind="delay"):
    """The round-trip delay (s), stated or measured.

    While it is unknown it is None, or `DELAY_AWAITED` for a walker that is yet to be probed.
    """

    seconds: float | None


class WarmupReported(Event, kind="warmup"):
    """Whether the policy node has the guard's bundle, and how long (s) one inference takes."""

    result: tuple[bool, float] | None  # None if the report could not be read


class InputsMissing(Event, kind="inputs_missing"):
    """The policy skips its ticks for want of these inputs. Empty once it has them again."""

    names: str


class ProfilesOffered(Event, kind="profiles_offered"):
    """The control profiles (JSON, by key) of the policies that may be swapped in."""

    profiles: Mapping[str, Any]


class ProfilesAccepted(Event, kind="profiles_accepted"):
    """The control profiles (JSON, by key) that the guard accepts, and its changed limits."""

    profiles: Mapping[str, Any]
    limit_changes: Mapping[str, Any]


class GuardHeartbeat(Event, kind="guard_heartbeat"):
    """The guard is alive. The watchdog stops the robot if `lease` passes with no other."""

    lease: float  # s; 0 while the robot is at rest


class WatchdogHeartbeat(Event, kind="watchdog_heartbeat"):
    """The watchdog is alive, and says whether it is stopping the robot."""

    stopping: bool


class Handback(Event, kind="handback"):
    """The watchdog returns the robot to the guard, held at these targets."""

    targets: JointTargets


# Events for the policy runtime alone. The guard's own are in guard_events.py.


class JointStateLost(Event, kind="joint_state_lost"):
    """The joint state that should have started a tick has not arrived."""


class SettingsChanged(Event, kind="settings"):
    """New values for any of `mode`, `scale`, `search` and `delay`. A delay of None is measured."""

    settings: Mapping[str, Any]


class WeightsOffered(Event, kind="weights"):
    """A learner proposes new weights for a residual."""

    weights: "Weights"


class Verdict(Event, kind="verdict"):
    """The operator or the success topic says whether the attempt has succeeded."""

    success: bool


class ResetAnswered(Event, kind="reset_answer"):
    """The user's reset service has answered the call made before the attempt of this number."""

    attempt: int
    success: bool
    message: str


class SwapRequested(Event, kind="swap"):
    """Try a policy beside the live policy (a shadow trial), and swap it in if it passes."""

    candidate: "DeployedPolicy"


class ForcedSwapRequested(SwapRequested, kind="forced_swap"):
    """A swap whose candidate may differ from the live policy by any amount."""


class RollbackRequested(Event, kind="rollback"):
    """Return to the previous policy."""


class SwapCancelled(Event, kind="swap_cancelled"):
    """End the shadow trial, because a rollback was requested."""


class StandbyStep(Event, kind="standby_step"):
    """Step the policies that run beside the live policy, now that the setpoint has gone out."""


class InferenceTimedOut(Event, kind="inference_timeout"):
    """A policy's worker missed the deadline of one run, which a replay must then miss too."""

    policy_number: int
    run: int


class ShadowChanged(Event, kind="shadow"):
    """A shadow policy with these `RequiredInputs` (JSON) is now running. None if it was removed."""

    required_inputs: dict[str, Any] | None


# The events that concern swapped-in policies, and never the deployment's own policy alone.
SWAP_EVENTS = (
    SwapRequested,
    RollbackRequested,
    SwapCancelled,
    StandbyStep,
    InferenceTimedOut,
    ShadowChanged,
)
