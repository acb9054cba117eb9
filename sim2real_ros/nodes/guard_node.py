"""The guard's ROS node: the only writer to the actuators for as long as it is alive."""

import argparse
import time
import traceback
from functools import partial

from std_msgs.msg import String
from std_srvs.srv import Trigger
from typing_extensions import override

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.recording.restart_stores import FaultStore
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.event_topics import EventTopics
from sim2real_ros.ros.guard.diagnostics import GuardDiagnostics
from sim2real_ros.ros.guard.local_stops import serve_local_stops
from sim2real_ros.ros.guard.parameters import GuardParameters
from sim2real_ros.ros.guard.switches import subscribe_to_switches
from sim2real_ros.ros.isolation import claim_name
from sim2real_ros.ros.journal import open_journal
from sim2real_ros.ros.local_stop import STOP_VERBS
from sim2real_ros.ros.node import BaseNode, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.guard_supervisor import POLL_SECONDS, GuardSupervisor
from sim2real_ros.safety.states import GuardState


class GuardNode(BaseNode):
    """Turns topics, services and timers into events for a `GuardSupervisor`.

    It is also the supervisor's `GuardHost`: it supplies the clocks, and publishes the decisions.
    """

    sweeps = True  # callbacks that are not urgent are run in batches, called sweeps
    wall_time = staticmethod(time.monotonic)

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("guard")
        loaded = load_deployment(options.config)
        deployment = loaded.deployment
        loaded.require_speed_limits()
        self.cores = deployment.cores
        self.follow_sim_time(loaded.limits.silence)
        self._namespace_claim = claim_name(self.get_namespace())
        self._driver = make_driver(self, loaded)
        self._driver.claim()

        self._deployment = loaded.path
        store = options.store or options.run.parent / "guard.yaml"
        self._faults = FaultStore(store, self.warn)
        self._runtime = GuardRuntime(loaded, self._faults.load())
        self._journal = open_journal(self, loaded, self._runtime, topics.GUARD_JOURNAL)
        self._supervisor = GuardSupervisor(
            self._runtime,
            self._journal.handle,
            self,
            autostart=options.autostart or deployment.autostart,
            wait_for_recorder=deployment.record.enabled,
        )
        submit = self._supervisor.submit

        # Messages that wait together are taken in the order of these subscriptions.
        self.subscribe(
            topics.RECORDER_READY, lambda _: self._supervisor.on_recorder_ready(), urgent=False
        )
        self._poll_timer = self.every(POLL_SECONDS, partial(submit, guard_events.Poll()))
        self._driver.open_commands(lambda topic: submit(guard_events.SecondWriter(topic)))
        self._driver.watch_controllers(
            lambda topic, active: submit(guard_events.ControllerReported(topic, active))
        )
        self._state_publisher = self.advertise(topics.STATE)
        subscribe_to_switches(self, deployment.inputs.estop, deployment.inputs.deadman, submit)
        self._event_topics = EventTopics(self, "guard", loaded, self._on_event)
        self._driver.receive_sensors(
            loaded.limits.sensors, lambda *reading: submit(events.SensorReading(*reading))
        )
        self._driver.receive(
            self._runtime.assembler,
            lambda state: submit(events.SensorReading(JOINTS, state, state.stamp)),
        )
        self._event_topics.subscribe(events.Setpoint)
        self._interpolation_timer = None
        if rate := deployment.control.rate:
            interpolate = partial(submit, guard_events.Interpolate())
            self._interpolation_timer = self.every(1 / rate, interpolate, urgent=True)

        guard = self._runtime.guard
        self._report = GuardDiagnostics(self, guard, self._driver, deployment.inputs.estop)
        self._limits = GuardParameters(self, loaded, submit, store.with_suffix(".limits.yaml"))
        self._limits.apply_start_values()
        for name in deployment.inputs.estop:
            submit(guard_events.EstopLost(self.resolve_topic_name(name)))
        submit(events.ProfilesOffered({}))
        submit(guard_events.ReleaseChecked(loaded.release_differences))
        # All the services are urgent, or a stop could overtake the enable before it.
        self.urgent.services = tuple(
            self.create_service(Trigger, f"~/{name}", partial(self._on_request, name))
            for name in guard_events.REQUESTS
        )
        self._local_stops = serve_local_stops(self, options.simulated, self._request)

    def _on_event(self, event: events.Event) -> None:
        self._supervisor.submit(event)
        if isinstance(event, events.Setpoint):
            if self._interpolation_timer:
                self._interpolation_timer.reset()
            # The command has just gone out, so slower work delays nothing now.
            self._journal.publish_page(self.now())
            self.sweep_if_due()

    def _on_request(
        self, name: str, _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        if name in STOP_VERBS:
            self._local_stops.count_stop()
        response.success, response.message = self._request(name)
        return response

    def _request(self, name: str) -> tuple[bool, str]:
        """Submit the operator's request of this name. Return its success and the answer."""
        refusal = self._supervisor.submit(guard_events.REQUESTS[name])
        answer = self._report.explain(refusal) if refusal else self._report.summary
        self.get_logger().info(f"operator: {name}{' was refused' if refusal else ''}: {answer}")
        return not refusal, answer

    def send_command(self, command: JointTargets) -> None:
        """Send a command to the robot, and publish its copy."""
        stamp = self._driver.send(command, self._runtime.profiles)
        self._event_topics.publish(events.CommandSent(command), stamp)

    def publish(self, event: events.Event) -> None:
        """Publish an event for the policy node or the watchdog."""
        self._event_topics.publish(event)

    def announce_state(self, state: GuardState, previous: GuardState | None) -> None:
        """Publish and log the guard's new state, and store it for the next run."""
        if state is GuardState.STARTING:
            self._driver.start()
            self._limits.on_enabled()
        self._event_topics.publish(events.GuardStateChanged(state))
        if previous is None or previous.public_name != state.public_name:
            self._state_publisher.publish(String(data=state.public_name))
        self._faults.save(state, self._runtime.guard.fault)
        self.publish_status()
        self._report.log_state(previous is None, self._limits.describe_changes())

    def schedule_poll(self, seconds: float) -> None:
        """Restart the poll timer with this period."""
        self._poll_timer.timer_period_ns = round(seconds * 1e9)
        self._poll_timer.reset()

    def connection_problems(self) -> str:
        """Describe the command topics with no driver and the e-stops with no publisher."""
        return self._report.connection_problems()

    @override
    def status(self) -> Status:
        level, summary, values = self._report.status(self._supervisor.autostart_pending)
        return level, summary, {**values, **self._limits.values(), "deployment": self._deployment}

    @override
    def on_suspend(self) -> None:
        self.warn("The launcher was suspended, as by Ctrl-Z, so the robot is stopped.")
        self._local_stops.count_stop()
        self._request("stop")

    @override
    def may_exit(self) -> bool:
        return self._supervisor.request_exit()

    @override
    def recover(self) -> None:
        # If this fails too, the process ends, and the watchdog stops the robot.
        details = traceback.format_exc()
        self._supervisor.on_error()
        self.get_logger().error(details, throttle_duration_sec=5)

    @override
    def close(self) -> None:
        self._supervisor.begin_shutdown()
        while self._supervisor.continue_shutdown():
            time.sleep(POLL_SECONDS)
        self._faults.close()
        self._limits.close()
        self._journal.publish_page(self.now(), after=0)
        time.sleep(POLL_SECONDS)
        self._driver.close()


def main() -> None:
    """Run the guard node."""
    run_node(GuardNode, niceness=-15)


if __name__ == "__main__":
    main()
