"""A term with memory, written against the `api` of release 0.1.0."""

import numpy as np

from sim2real_ros.api import Term


class Travel(Term):
    power: float = 1.0

    def raw(self, situation):
        position, memory = situation.senses.joints.position, situation.memory(self)
        memory["ticks"] = memory.get("ticks", 0) + 1
        return np.abs(position - memory.setdefault("start", position)) ** self.power
