"""Background load for `bench`: a learner at idle priority, or an ordinary endless loop."""

import os
import sys
from importlib.util import find_spec

import numpy as np

from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.learning.learner import device_for, load_learner_class
from sim2real_ros.residual.experience import Episode

_LEARNER = "rlpd"
_STEPS = 40
_EPISODES = 20


def _learn() -> None:
    """Train on episodes of noise, as fast as possible, for ever."""
    rng = np.random.default_rng(0)
    sizes = {"state": 24, "base_action": 4, "action": 4}
    steps = {name: rng.normal(size=(_STEPS, size)).astype("f4") for name, size in sizes.items()}
    steps["view"] = rng.integers(0, 255, (_STEPS, VIEW_SIDE, VIEW_SIDE), np.uint8)
    steps["seen"] = steps["fresh"] = np.ones(_STEPS, bool)
    episode = Episode(steps, {"success": np.array(True)})
    learner = load_learner_class(_LEARNER)(episode, 0, device_for(_LEARNER))
    for _ in range(_EPISODES):
        learner.hear(episode)
    learner.update()
    print("learning", flush=True)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    while True:
        learner.update()


def main() -> None:
    """Run the load that the argument names: `learner` (a loop, without PyTorch) or `loop`."""
    if sys.argv[1] == "learner" and find_spec("torch"):
        _learn()
    print("looping", flush=True)
    while True:
        pass


if __name__ == "__main__":
    main()
