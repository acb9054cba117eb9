"""The real guard and watchdog, joined by the routing table, in processes that can fail."""

import math

from scenarios.deployments import ESTOP_TOPIC
from scenarios.policy import PolicyNode
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.guard_supervisor import GuardSupervisor
from sim2real_ros.runtime.routing import ROUTES
from sim2real_ros.runtime.watchdog import WatchdogRuntime
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState

PROCESSES = ("guard", "watchdog", "policy")
_POLL = guard_events.Poll()
_GRAPH_CHECK_PERIOD = 0.1  # s, at which the guard's node learns of publishers and controllers
_EPSILON = 1e-6  # s


class Graph:
    """The three nodes on one clock. It is also the guard's `GuardHost`.

    A frozen process keeps the newest message of each topic, and reads them when it runs again. A
    killed one loses them, and is then started anew.

    Attributes:
        faults: The names of the faults that were latched, in order.
    """

    def __init__(self, scenario, loaded, body, driver, conditions):
        self._scenario, self._loaded, self._body, self._driver = scenario, loaded, body, driver
        self._conditions = conditions
        self._time = 0.0
        self._announced = GuardState.STOPPED
        self._halted = {}  # for each process that does not run, its unread events or None
        self._watchdog_stopping = False
        self._check_cycles = round(_GRAPH_CHECK_PERIOD / driver.cycle)
        self._cycles_to_check = scenario.seed % self._check_cycles
        self.faults = []
        self.last_fault = None
        self.policy = self._new_policy()
        self._watchdog = WatchdogRuntime(loaded, 0.0)
        self._start_guard(None)

    @property
    def state(self):
        """What the state topic shows, on which the watchdog publishes a fault too."""
        return GuardState.FAULT if self._watchdog_stopping else self._announced

    def step(self, now):
        """Deliver the readings that arrive at this time (s), and fire the timers."""
        self._time = now
        for source, message, stamp in self._driver.readings(now):
            if source == "joints":
                event = events.SensorReading(source, message, stamp)
                self._deliver("watchdog", event)
                self._deliver("guard", event)
                self._deliver("policy", event)
            else:
                reading = self._loaded.sensors[source].decode(message)
                self._deliver("guard", events.SensorReading(source, reading, stamp))
        if self._cycles_to_check == 0:
            self._check_graph()
        self._cycles_to_check = (self._cycles_to_check - 1) % self._check_cycles
        if now >= self._poll_at - _EPSILON:
            self._deliver("guard", _POLL)
        if now >= self._watchdog.deadline:
            self._deliver("watchdog", _POLL)
        if "interpolate" in self._scenario.settings:
            self._deliver("guard", guard_events.Interpolate())

    def request(self, name):
        """Call one of the guard's services. Return the refusal, if there is one."""
        if "guard" in self._halted:
            return "The guard does not answer."
        return self._deliver("guard", guard_events.REQUESTS[name])

    def send_estop(self, pressed):
        self._deliver("guard", guard_events.EstopSignal(ESTOP_TOPIC, pressed))

    def freeze(self, process):
        self._halted.setdefault(process, {})

    def kill(self, process):
        self._halted[process] = None

    def resume(self, process):
        """Let a frozen process run again, or start a killed one."""
        unread = self._halted.pop(process, {})
        if unread is not None:
            for event in unread.values():
                self._deliver(process, event)
        elif process == "guard":
            unclean = Fault(Reason.unclean_exit) if self._announced.enabled else None
            self._start_guard(self._runtime.guard.fault or unclean)
        elif process == "watchdog":
            self._watchdog = WatchdogRuntime(self._loaded, self._time)
            self._watchdog_stopping = False
            self._deliver(process, events.GuardStateChanged(self._announced))
        else:
            self.policy = self._new_policy()
            self._deliver(process, events.GuardStateChanged(self.state))
            self.policy.report()

    def now(self):
        return self._time

    wall_time = now

    def send_command(self, command):
        self._send(command, self._runtime)

    def publish(self, event):
        for receiver in ROUTES[type(event)].receivers:
            self._deliver(receiver, event)

    def announce_state(self, state, previous):
        self._announced = state
        if state is GuardState.FAULT:
            self._note_fault(self._runtime.guard.fault)
        self.publish(events.GuardStateChanged(state))

    def schedule_poll(self, seconds):
        # A timer that falls between two cycles fires at the earlier.
        cycle = self._driver.cycle
        self._poll_at = self._time + cycle * math.floor(seconds / cycle + _EPSILON)

    def connection_problems(self):
        return "no driver" if "driver_down" in self._conditions else ""

    def _new_policy(self):
        parts = self._loaded, self._body, self._driver.delay, self._conditions, self.publish
        return PolicyNode(self._scenario, *parts)

    def _start_guard(self, fault):
        self._runtime = GuardRuntime(self._loaded, fault)
        self._supervisor = GuardSupervisor(self._runtime, self._runtime.handle, self)
        self._poll_at = self._time
        self._deliver("guard", guard_events.ReleaseChecked(None))
        self._has_estop, self._has_controller = True, None
        if "estop" in self._scenario.settings:
            self._deliver("guard", guard_events.EstopLost(ESTOP_TOPIC))
        self.policy.report()

    def _check_graph(self):
        """Tell the guard what its node finds out from DDS and from the controller manager."""
        has_estop = "estop_publisher_dead" not in self._conditions
        if self._has_estop and not has_estop:
            self._deliver("guard", guard_events.EstopLost(ESTOP_TOPIC))
        active = self._driver.listening
        if active != self._has_controller and "unmanaged" not in self._scenario.habits:
            topic = self._loaded.deployment.robot.command_topics[0]
            self._deliver("guard", guard_events.ControllerReported(topic, active))
        self._has_estop, self._has_controller = has_estop, active

    def _deliver(self, process, event):
        if process in self._halted:
            if (unread := self._halted[process]) is not None:
                unread[type(event), getattr(event, "source", None)] = event
        elif process == "guard":
            return self._supervisor.submit(event)
        elif process == "policy":
            self.policy.handle(event, self._time)
        elif output := self._watchdog.handle(event, self._time):
            self._on_watchdog_output(output)
        return None

    def _on_watchdog_output(self, output):
        if self._watchdog.stopping and not self._watchdog_stopping:
            self._note_fault(Fault(Reason.silent_guard))
            self._deliver("policy", events.GuardStateChanged(GuardState.FAULT))
        self._watchdog_stopping = self._watchdog.stopping
        if output.command:
            self._send(output.command, self._watchdog)
        for event in output.to_guard:
            self.publish(event)

    def _send(self, targets, sender):
        command = sender.profiles.servo(targets.profile).command(targets)
        self._driver.send(sender.assembler.to_driver(command), self._time)
        self.publish(events.CommandSent(targets))

    def _note_fault(self, fault):
        self.last_fault = fault
        if self.faults[-1:] != [fault.reason.name]:
            self.faults.append(fault.reason.name)
