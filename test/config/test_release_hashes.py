"""Which changes to a deployment change the hashes of its release."""

import pytest
from helpers import CONFIG

from sim2real_ros.config.deployment import Deployment, RobotSection
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.release import release_hashes
from sim2real_ros.inputs.built_in import ImuSensor


def changed_hashes(loaded, deployment):
    hashes = release_hashes(deployment, loaded.bundle, [loaded.model.file])
    return [name for name in hashes if hashes[name] != loaded.hashes[name]]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"autostart": True, "cores": [0], "policy_dirs": [str(CONFIG)]}, []),
        ({"swap": {"blend": 1}, "record": {"unit": "7"}}, []),
        ({"robot": {"wrench": "/force", "joint_states": "/joints"}}, []),
        ({"robot": {"command": {"topic": "/targets"}}, "inputs": {"pose": "/part"}}, []),
        ({"robot": {"imu": "/imu"}}, ["calibration"]),
        ({"robot": {"joints": {"elbow": {"offset": 0.1}}}}, ["calibration"]),
        ({"limits": {"force": 31}}, ["limits"]),
        ({"inputs": {"estop": "/estop"}}, ["limits"]),
        ({"task": {"standoff": 0.03}}, ["control"]),
        ({"provider": "cpu"}, ["control"]),
    ],
)
def test_only_exempt_keys_may_change(loaded, deployment, changes, expected):
    assert changed_hashes(loaded, load_deployment(deployment(**changes)).deployment) == expected


class LaterRobotSection(RobotSection):
    driver: str | None = None


class LaterDeployment(Deployment):
    """The schema as a later version might extend it."""

    robot: LaterRobotSection
    skills: list[str] | None = None


@pytest.mark.parametrize(
    ("keys", "robot_keys", "expected"),
    [
        ({}, {}, []),
        ({"skills": ["kick"]}, {}, ["control"]),
        ({}, {"driver": "unitree"}, ["calibration"]),
    ],
)
def test_a_key_added_to_the_schema_is_hashed_once_it_is_stated(loaded, keys, robot_keys, expected):
    robot = LaterRobotSection(**dict(loaded.deployment.robot), **robot_keys)
    later = LaterDeployment(**dict(loaded.deployment) | {"robot": robot}, **keys)
    assert changed_hashes(loaded, later) == expected


def test_a_named_sensor_is_hashed_apart_from_its_topic(loaded):
    def calibration_hash(**keys):
        sensors = {"second_imu": ImuSensor(**{"kind": "imu", "topic": "/imu"} | keys)}
        deployment = loaded.deployment.model_copy(update={"sensors": sensors})
        return release_hashes(deployment, loaded.bundle, [loaded.model.file])["calibration"]

    assert calibration_hash() != loaded.hashes["calibration"]
    assert calibration_hash() != calibration_hash(timeout=2)
    assert calibration_hash() == calibration_hash(topic="/moved")
