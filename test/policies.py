"""Small robots, policies and lock-step runs for tests, and access to third-party policies."""

import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import CONFIG, ROOT, merged, site
from onnx import TensorProto, helper, numpy_helper

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.disk import sha256
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.robot.description import read_robot
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose

SHARED = Path(os.environ.get("SIM2REAL_TEST_POLICIES", ROOT.parent / "shared" / "policies"))
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="set SIM2REAL_TEST_POLICIES to the folder of third-party policies"
)

COBOT = CONFIG / "robots" / "cobot.urdf"
ARM = ["shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]
HOME = np.array([0, -1.3, 2.0, -0.7, 0, 0])
LEGS = [f"{leg}_{part}_joint" for leg in ("FL", "FR", "RL", "RR") for part in ("thigh", "calf")]
SENSED = ["base_velocity", "gyro", "projected_gravity", "velocity_command"]
FINGER = """
<link name="finger"><inertial><mass value="0.05"/>
  <inertia ixx="1e-5" iyy="1e-5" izz="1e-5" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="finger" type="prismatic"><parent link="tool"/><child link="finger"/>
  <axis xyz="1 0 0"/><limit lower="0" upper="0.04" velocity="0.5" effort="50"/></joint>
</robot>"""


def write(path, data):
    """Write text, or other data as YAML, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data if isinstance(data, str) else yaml.safe_dump(data, sort_keys=False))
    return path


def write_entry_points(folder, package, entry_points):
    """Make `folder` an installed package with these entry points, once it is on the path."""
    write(folder / f"{package}-1.dist-info" / "METADATA", f"Name: {package}\nVersion: 1\n")
    write(folder / f"{package}-1.dist-info" / "entry_points.txt", entry_points)


def arm_with_finger(folder):
    """Write the shipped arm's URDF with a prismatic finger added."""
    return write(folder / "gripping.urdf", COBOT.read_text().replace("</robot>", FINGER))


def dog(folder):
    """Write a quadruped's MJCF, with a turned, off-centre IMU and a mesh whose file is absent."""
    legs = "".join(
        f"""<body name="{leg}_thigh" pos="{x} {y} 0"><joint name="{leg}_thigh_joint"/>
        <geom fromto="0 0 0 0 0 -.15"/>
        <body name="{leg}_calf" pos="0 0 -.15"><joint name="{leg}_calf_joint"/>
        <geom fromto="0 0 0 0 0 -.15"/></body></body>"""
        for leg, x, y in (
            ("FL", 0.2, 0.1),
            ("FR", 0.2, -0.1),
            ("RL", -0.2, 0.1),
            ("RR", -0.2, -0.1),
        )
    )
    text = f"""<mujoco><compiler angle="radian"/>
      <asset><mesh name="shell" file="absent.stl"/></asset>
      <default><joint axis="0 1 0" range="-2.8 2.8" armature=".01" actuatorfrcrange="-30 30"/>
        <geom type="capsule" size=".015" conaffinity="0"/></default>
      <worldbody><body name="trunk" pos="0 0 .3"><freejoint/>
        <geom type="box" size=".2 .08 .03"/><geom type="mesh" mesh="shell" density="0"/>
        <site name="sensor" pos=".05 .02 .01" euler="0 0 1"/>{legs}</body></worldbody>
      <sensor><gyro site="sensor"/></sensor>
      <keyframe><key qpos="0 0 .125 1 0 0 0 {"1.2 -2.4 " * 4}"/></keyframe></mujoco>"""
    return write(folder / "dog.xml", text)


def tensor(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def linear(weights, bias=0.0, batch=1):
    """Return the ONNX graph of actions = weights @ obs + bias."""
    weights = np.asarray(weights, np.float32)
    arrays = {"w": weights, "b": np.broadcast_to(np.float32(bias), len(weights))}
    node = helper.make_node("Gemm", ["obs", "w", "b"], ["actions"], transB=1)
    ends = [tensor("obs", [batch, weights.shape[1]])], [tensor("actions", [batch, len(weights)])]
    stored = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    return serialise_graph(helper.make_graph([node], "linear", *ends, stored))


def random_linear(actions, observations):
    return linear(0.05 * np.random.default_rng(0).normal(size=(actions, observations)))


def arm_spec(**changes):
    """Return a bundle's description for the shipped arm, with some keys changed."""
    spec = {
        "format": 1,
        "rate": 50,
        "joints": ARM,
        "default_position": HOME.tolist(),
        "gains": {"stiffness": 400, "damping": 30, "gravity_compensation": True},
        "observations": ["joint_position_relative"],
        "action": {"kind": "joint_position", "scale": 1},
    }
    return merged(spec, changes)


def dog_spec(**changes):
    """Return a bundle's description for the `dog` quadruped, with some keys changed."""
    legs = {"joints": LEGS, "default_position": [0.5, -1.0] * 4}
    gains = {"stiffness": 40, "damping": 1, "gravity_compensation": False}
    return merged(arm_spec(**legs, gains=gains), changes)


def write_bundle(folder, spec, graph, robot=COBOT):
    write(
        folder / "policy.yaml",
        spec | {"robot": str(robot), "sha256": {"policy.onnx": sha256(graph)}},
    )
    (folder / "policy.onnx").write_bytes(graph)
    return folder


def open_policy(folder):
    bundle = load_bundle(folder)
    return LoadedPolicy(bundle, bundle.layout.model(read_robot(bundle.robot)))


def write_deployment(folder, model=COBOT, **keys):
    data = {"format": 1, "robot": {"model": str(model)}, "policy": "bundle"}
    return write(folder / "deployment.yaml", merged(data, keys))


def standing_dog(folder, model=None, lean=0.0, **keys):
    """Write a quadruped's deployment, whose policy always outputs `lean`."""
    write_bundle(folder / "bundle", dog_spec(observations=SENSED), linear(np.zeros((8, 12)), lean))
    return write_deployment(folder, model or dog(folder), **keys)


def shared_spec(name):
    return yaml.safe_load((CONFIG / "policies" / f"{name}.yaml").read_text())


def shared_bundle(folder, name, spec=None):
    """Write the bundle of a third-party policy."""
    graph, robot = (SHARED / name / "policy.onnx").read_bytes(), SHARED / name / "robot.xml"
    return write_bundle(folder / "bundle", spec or shared_spec(name), graph, robot)


class Run(LockstepRunner):
    """A lock-step run that keeps every tick in `ticks`. The keywords are the keys of its site."""

    def __init__(self, deployment, **conditions):
        super().__init__(
            load_deployment(deployment), site(**conditions), SeedPurpose.EVALUATION.seed(0), False
        )
        self.ticks = []
        self.on_tick = self.ticks.append

    def go(self, seconds):
        """Step for this long, and return the policy's last observation."""
        self.run_until(self.robot.time + seconds)
        return self.ticks[-1].observation


def still_arm(folder, spec=None, **keys):
    """Write an arm's deployment, whose policy always outputs zero."""
    write_bundle(folder / "bundle", spec or arm_spec(), linear(np.zeros((6, 6))))
    return write_deployment(folder, **keys)


def altered(run, change):
    """Pass each joint state of a run through `change`, which returns None to drop it."""
    step = run.robot.step

    def altered_step():
        readings = [(name, change(value) if name == JOINTS else value) for name, value in step()]
        return [(name, value) for name, value in readings if value is not None]

    run.robot.step = altered_step
    return run
