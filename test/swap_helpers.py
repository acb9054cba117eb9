"""A swaying arm and its variants, for the tests of swaps."""

import numpy as np
import yaml
from policies import ARM, Run, write
from recordings import swaying_arm

from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.policy.bundle import load_bundle

IMPEDANCE = {"robot": {"command": {"interface": "impedance", "joints": ARM}}}
STIFF = {"stiffness": 800, "damping": 40, "gravity_compensation": True}


def scaled(scale):
    return {"kind": "joint_position", "scale": scale}


class SwapRun(Run):
    """`commands` are as the driver gets them."""

    def __init__(self, deployment, **faults):
        super().__init__(deployment, **faults)
        self.swaps, self.bundle, self.commands = self.policy.swaps, self.loaded.bundle.folder, []
        deliver = self.robot.command
        self.robot.command = lambda command: (self.commands.append(command), deliver(command))

    def swap_to(self, folder, seconds=2.0, forced=False):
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
        return np.abs(np.diff([getattr(x, of) for x in self.commands[since:]], axis=0)).max()


def moving_arm(folder, faults=None, **keys):
    run = SwapRun(swaying_arm(folder, **keys), **faults or {})
    assert run.start() is None
    run.go(1)
    return run


def reordered(folder, order):
    """Edits a bundle's description, so that it lists its joints in that order and acts the same."""
    spec = yaml.safe_load((folder / "policy.yaml").read_text())
    joints = spec["joints"]
    spec["observations"][0] = {"term": "joint_position_relative", "joints": joints}
    spec["action"] |= {"joints": joints}
    for key in ("joints", "default_position"):
        spec[key] = [spec[key][index] for index in order]
    write(folder / "policy.yaml", spec)
    return folder


class LateSession:
    """A session whose chosen runs come too late, as those of a host may."""

    def __init__(self, seat, late):
        network = seat.pilot.policy.network
        self._session, self._late, self._runs, network.session = network.session, late, 0, self

    def run(self, *arguments):
        self._runs += 1
        if self._runs in self._late:
            raise InferenceTimeoutError
        return self._session.run(*arguments)
