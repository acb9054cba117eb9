"""A simulated arm that sways under its policy, and helpers for swapping that policy."""

import numpy as np
import yaml
from policies import ARM, Run, write
from recordings import swaying_arm

from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.policy.bundle import load_bundle

IMPEDANCE = {"robot": {"command": {"interface": "impedance", "joints": ARM}}}
STIFF = {"stiffness": 800, "damping": 40, "gravity_compensation": True}


def scaled(scale):
    """Return a joint position action with this scale."""
    return {"kind": "joint_position", "scale": scale}


class SwapRun(Run):
    """A lock-step run that keeps the `commands` that the robot receives."""

    def __init__(self, deployment, **faults):
        super().__init__(deployment, **faults)
        self.swaps = self.policy.swaps
        self.bundle = self.loaded.bundle.folder
        self.commands = []
        deliver = self.robot.command
        self.robot.command = lambda command: (self.commands.append(command), deliver(command))

    def swap_to(self, folder, seconds=2.0, forced=False):
        """Request a swap, run for `seconds`, and return whether that bundle is then live."""
        self.swap(load_bundle(folder), forced)
        self.go(seconds)
        return self.live == folder

    @property
    def live(self):
        return self.swaps.live.bundle.folder

    @property
    def swap_messages(self):
        return " ".join(tick.swap_message for tick in self.ticks if tick.swap_message)

    def largest_step(self, of="position", since=0):
        """Return the largest change in a field between consecutive commands."""
        values = [getattr(command, of) for command in self.commands[since:]]
        return np.abs(np.diff(values, axis=0)).max()


def moving_arm(folder, faults=None, **keys):
    """Return a run whose arm has been swaying for a second."""
    run = SwapRun(swaying_arm(folder, **keys), **faults or {})
    assert run.start() is None
    run.go(1)
    return run


def reordered(folder, order):
    """Edit a bundle so that it lists its joints in this order, and still acts the same."""
    spec = yaml.safe_load((folder / "policy.yaml").read_text())
    joints = spec["joints"]
    spec["observations"][0] = {"term": "joint_position_relative", "joints": joints}
    spec["action"] |= {"joints": joints}
    for key in ("joints", "default_position"):
        spec[key] = [spec[key][index] for index in order]
    write(folder / "policy.yaml", spec)
    return folder


class LateSession:
    """Replaces a policy's model, and times out on the `late` runs as a worker process can."""

    def __init__(self, deployed, late):
        network = deployed.policy.network
        self._session = network.session
        self._late = late
        self._runs = 0
        network.session = self

    def run(self, *arguments):
        self._runs += 1
        if self._runs in self._late:
            raise InferenceTimeoutError
        return self._session.run(*arguments)
