"""A sensor kind, a term and a task, written against the `api` of format 2."""

import numpy as np

from sim2real_ros.api import EpisodicSection, EpisodicTask, SensorKind, SensorTerm, snapshot_state


class Pressure(SensorKind):
    message_types = ("sensor_msgs/msg/FluidPressure",)

    def decode(self, message):
        return np.array([message.fluid_pressure])

    def encode(self, reading):
        return {"fluid_pressure": float(reading[0])}

    def blank(self):
        return np.zeros(1)

    def simulate(self, world):
        return world.add_noise(world.joints.position[:1], 0.001)


class PressureTerm(SensorTerm):
    sensor_kind = Pressure

    def raw(self, situation):
        return self.reading(situation)


class PressSection(EpisodicSection):
    required_sensors = ("pad",)
    threshold: float = 0.01

    def create_task(self, context):
        return Press(self, context)


@snapshot_state("sample.press")
class Press(EpisodicTask):
    pressed_ticks: int = 0

    def __init__(self, section, context):
        super().__init__(section, context)
        self.threshold = section.threshold

    def begin_attempt(self, inputs):
        self.pressed_ticks = 0

    def check_success(self, inputs, tool, timed_out):
        self.pressed_ticks += int(inputs.observation.sensors["pad"][0] > self.threshold)
        return True if self.pressed_ticks >= 15 else None
