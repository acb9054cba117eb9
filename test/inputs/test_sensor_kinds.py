"""The built-in sensor kinds, and a plug-in kind with the term that reads it."""

import dataclasses
import sys

import numpy as np
import pytest
from policies import (
    HOME,
    arm_spec,
    linear,
    open_policy,
    write,
    write_bundle,
    write_deployment,
    write_entry_points,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS
from sim2real_ros.inputs.sensor_kind import stamp_of
from sim2real_ros.recording.message_codec import decode_message, encode_message, standard_channel
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import (
    Goal,
    Image,
    Imu,
    JointSample,
    Odometry,
    VelocityCommand,
    Wrench,
)

SMALL = np.array([0.1, -0.2, 0.3])
LARGE = np.array([1.5, 2.5, -3.5])
QUATERNION = np.array([0, 0.6, 0, 0.8])
PIXELS = (np.arange(200 * 4 * 3) % 251).astype(np.uint8).reshape(200, 4, 3)
# A reading of each sensor, and the checksum that release 0.1.0 wrote for it.
FORMAT_1 = {
    "joints": (DriverState(7, ["a", "b", "c"], SMALL, LARGE, []), 1858604648),
    "wrench": (Wrench(SMALL, LARGE), 1858604648),
    "imu": (Imu(QUATERNION, SMALL), 2649143534),
    "odometry": (Odometry(SMALL, "base_link"), 4207745459),
    "camera": (Image(7, PIXELS), 2147139287),
    "goal": (Goal(SMALL, QUATERNION, "base_link"), 1358293203),
    "velocity": (VelocityCommand(SMALL), 4207745459),
}
PLUGIN = """
import numpy as np
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.terms.base import SensorTerm

class Pressure(SensorKind):
    message_types = ("sensor_msgs/msg/FluidPressure",)
    ambient: float = 0.0

    def decode(self, message):
        return np.array([message.fluid_pressure])

    def encode(self, reading):
        return {"fluid_pressure": float(reading[0])}

    def blank(self):
        return np.zeros(1)

    def accept(self, reading, model):
        return reading - self.ambient

class Other(Pressure):
    pass

class PressureTerm(SensorTerm):
    sensor_kind = Pressure

    def raw(self, situation):
        return self.reading(situation)

class OtherTerm(PressureTerm):
    sensor_kind = Other
"""
ENTRY_POINTS = """
[sim2real_ros.sensors]
acme.pressure = acme_pressure:Pressure
[sim2real_ros.terms]
acme.pressure = acme_pressure:PressureTerm
acme.other = acme_pressure:OtherTerm
"""
SUCTION = {"kind": "acme.pressure", "topic": "/suction"}


@pytest.mark.parametrize("name", BUILT_IN_SENSORS)
def test_a_checksum_is_format_1_s_even_if_the_reading_gains_a_field(name):
    kind = BUILT_IN_SENSORS[name]
    reading, checksum = FORMAT_1[name]
    assert kind.checksum(reading) == checksum
    field = ("added", float, dataclasses.field(default=1.0))
    extended = dataclasses.make_dataclass("Extended", [field], bases=(type(reading),), frozen=True)
    assert kind.checksum(extended(**dataclasses.asdict(reading))) == checksum


@pytest.mark.parametrize("name", BUILT_IN_SENSORS)
def test_a_reading_survives_encoding_and_decoding(loaded, name):
    kind = BUILT_IN_SENSORS[name]
    type_name = kind.message_types[0]
    for reading in (FORMAT_1[name][0], kind.blank()):
        stamp = getattr(reading, "stamp", 3_000_000_004)
        content = encode_message(type_name, kind.message_fields(reading, stamp, loaded.model))
        message = decode_message(standard_channel("/topic", type_name), content)
        frame = {"wrench": {"frame": "tool"}, "imu": {"frame": "base_link"}}.get(name, {})
        stamped = {"stamp": stamp, "placement": None} if name == "goal" else {}
        np.testing.assert_equal(vars(kind.decode(message)), vars(reading) | frame | stamped)
        assert stamp_of(message) == (0 if name == "velocity" else stamp)


@pytest.fixture
def with_plugin(tmp_path, monkeypatch):
    """Install the plug-in, and return a loader of deployments whose policy reads it."""
    site = tmp_path / "site"
    write(site / "acme_pressure.py", PLUGIN)
    write_entry_points(site, "acme_pressure", ENTRY_POINTS)
    monkeypatch.syspath_prepend(site)

    def load(sensors, term="acme.pressure"):
        spec = arm_spec(observations=[{"term": term, "source": "suction", "scale": 2}])
        write_bundle(tmp_path / "bundle", spec, linear(np.ones((6, 1))))
        return load_deployment(write_deployment(tmp_path, sensors=sensors))

    yield load
    sys.modules.pop("acme_pressure", None)


def test_a_plug_in_sensor_reaches_its_term_and_goes_stale(with_plugin, tmp_path):
    unused = SUCTION | {"topic": "/unused"}
    loaded = with_plugin({"suction": SUCTION | {"timeout": 0.2, "ambient": 1}, "unused": unused})
    assert loaded.sources == {"suction": "/suction"}
    buffer = loaded.make_input_buffer()
    assert buffer.missing(0.0, loaded.required_inputs) == ["suction"]
    buffer.store("suction", np.array([4.0]), 1.0)
    assert buffer.missing(1.19, loaded.required_inputs) == []
    assert buffer.missing(1.21, loaded.required_inputs) == ["suction"]
    joints = JointSample(0, HOME, np.zeros(6))
    observation = buffer.observe(joints, 1.0)
    copied = observation.with_goal(observation.goal).with_robot_state(joints, observation.base)
    step = open_policy(tmp_path / "bundle").step(copied.with_velocity_command(SMALL))
    assert step.observation.tolist() == [6]


def test_a_bundle_with_a_sensor_term_is_checked_without_a_deployment(with_plugin, cli, tmp_path):
    with_plugin({"suction": SUCTION})
    assert cli("check", tmp_path / "bundle")[0] == 0


def test_a_kind_without_simulate_says_so(with_plugin):
    with pytest.raises(InputError, match=r"'acme\.pressure' cannot be simulated"):
        with_plugin({"suction": SUCTION}).sensors["suction"].simulate(None)


@pytest.mark.parametrize(
    ("sensors", "term", "words"),
    [
        ({}, "acme.pressure", "Add sensors.suction"),
        ({"suction": SUCTION}, "acme.other", "of the class Other"),
        ({"suction": SUCTION | {"kind": "acme.presure"}}, "acme.pressure", "mean 'acme.pressure'"),
        ({"suction": {"kind": "acme.pressure"}}, "acme.pressure", "a kind and a topic"),
        ({"suction": SUCTION | {"ambiant": 1}}, "acme.pressure", "Did you mean 'ambient'"),
        ({"suction": SUCTION | {"timeout": 0}}, "acme.pressure", "sensors.suction.timeout"),
        ({"suction": SUCTION, "imu": SUCTION}, "acme.pressure", "a built-in sensor's name"),
    ],
)
def test_a_sensor_that_does_not_fit_is_refused(with_plugin, sensors, term, words):
    with pytest.raises(InputError, match=words):
        with_plugin(sensors, term)
