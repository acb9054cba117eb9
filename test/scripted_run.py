"""Records a run from a script and not from a simulation, so that its figures are known exactly."""

import json
from datetime import datetime, timezone

import numpy as np

from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.recording.journal import JOURNAL_FORMAT
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.sim_recorder import SimRecorder
from sim2real_ros.tasks.task import Outcome

BEGAN = int(datetime(2026, 1, 31, 3, 7, tzinfo=timezone.utc).timestamp())
# The nodes' clocks are not the bag's.
_NODE_CLOCK_AT_START = 500.0


class ScriptedRun:
    """A run that begins at 03:07:00 UTC. Each method's `at` is the time since then, in s.

    It counts as a real run unless it has a `site`. `live` holds fields of every later tick.
    """

    def __init__(self, loaded, record_dir, site=None):
        self._loaded, self._home = loaded, loaded.bundle.servo.home
        self._recorder = SimRecorder(loaded, record_dir, site, BEGAN * 10**9)
        self._pages = {"guard": 0, "policy": 0}
        self.folder, self.clamps, self.live = self._recorder.folder, {}, {}
        self.page("guard", 0)
        self.tick(0)

    def page(self, node, at, events=(), number=None):
        """Record a journal's page. Each event is its kind, time, fields and output."""
        number = self._pages[node] if number is None else number
        self._pages[node] = number + 1
        events = [(kind, _NODE_CLOCK_AT_START + time, *rest) for kind, time, *rest in events]
        page = {"format": JOURNAL_FORMAT, "page": number, "now": _NODE_CLOCK_AT_START + at}
        page |= {"clamps": self.clamps, "events": events, "snapshot": None}
        self._advance(at)
        self._recorder.journal_writer(node)(json.dumps(page))

    def state(self, at, state, fault=None, page_delay=0.0):
        """Record a new state. With a delay, the returned function records its page."""
        output = {"state": state} | ({"fault": fault.reason.name} if fault else {})
        output |= {"message": str(fault)} if fault else {}
        self._advance(at)
        self._recorder.write_state(GuardState(state), fault)
        if not page_delay:
            self.page("guard", at, [("poll", at, {}, output)])
        return lambda: self.page("guard", at + page_delay, [("poll", at, {}, output)])

    def tick(self, at, **fields):
        self._advance(at)
        fields = {k: np.array(v) if isinstance(v, list) else v for k, v in fields.items()}
        self._recorder.write_tick(TickResult(JointTargets(0, self._home), **self.live | fields))

    def swap(self, at, fingerprint, name):
        self.page("policy", at, [("swap", at, {"origin": fingerprint, "name": name}, None)])
        self.live["policy_origin"] = fingerprint
        self.tick(at)

    def place_tool(self, error, turn=0.0):
        """Record a goal that the tool misses by `error` (m), and then `turn` (rad) its base."""
        pose = self._loaded.model.tool_pose(self._home).copy()
        pose.translation, pose.rotation = pose.translation - error, np.diag([1.0, -1, -1])
        sample = JointSample(0, self._home + turn * np.eye(len(self._home))[0], 0 * self._home)
        self._recorder.write_reading(GOAL, as_goal(pose), 0)
        self._recorder.write_reading(JOINTS, self._loaded.joint_mapping.to_driver_state(sample), 0)

    def attempt(self, at, seconds, success=True, version=0):
        self.tick(at, correction=[0.0, 0, 0])
        self.end_attempt(at + seconds, seconds, success, version=version)

    def end_attempt(self, at, seconds, success, force=0.0, version=0):
        search = self._loaded.task.search_enabled
        self.tick(at, outcome=Outcome(1, success, seconds, force, search, version))

    def close(self, at):
        self.page("guard", at)
        assert self._recorder.close() is None
        return self.folder

    def _advance(self, at):
        self._recorder.advance(BEGAN * 10**9 + round(1e9 * at))
