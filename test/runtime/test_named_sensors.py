"""Policies that observe named cameras and arrays: their inputs, faults, recordings and traces."""

import json
import shutil

import numpy as np
import pytest
from helpers import site
from onnx import helper, numpy_helper
from policies import (
    ARM,
    HOME,
    SENSED,
    arm_spec,
    dog,
    dog_spec,
    linear,
    tensor,
    write_bundle,
    write_deployment,
)
from recordings import bag_file, rewrite_bag, run_replay
from states import assert_snapshots_match_the_replay

from sim2real_ros import api
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.inputs.image_sensor import CameraFrame
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.runtime.preview import Preview
from sim2real_ros.sim import scene_sensors
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_recorder import SimRecorder
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.tools.replay.journal_reader import JournalReader
from sim2real_ros.tools.replay.replayer import Replayer

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TERMS = {
    "wrist": {"term": "image", "source": "wrist", "width": 32, "height": 24}
    | {"mean": MEAN, "std": STD},
    "front": {"term": "image", "source": "front", "width": 16, "height": 12, "channels": "bgr"}
    | {"axes": "hwc", "crop": [0.25, 0, 0.75, 0.5], "resize": "nearest", "flip": "vertical"},
    "range": {"term": "depth", "source": "range", "width": 16, "height": 12, "range": [0.3, 2]}
    | {"mean": 1, "std": 0.5},
}
SHAPES = {"obs": [1, 6], "wrist": [1, 3, 24, 32], "front": [1, 12, 16, 3], "range": [1, 1, 12, 16]}
CAMERAS = {
    "wrist": {"kind": "image", "topic": "/wrist/image_raw", "timeout": 0.2},
    "front": {"kind": "image", "topic": "/front/image_raw"},
    "range": {"kind": "depth", "topic": "/front/depth"},
}
SCAN_POINTS = 187


def camera_arm(folder):
    """Write an arm's deployment, whose action depends on every pixel of three images."""
    nodes = [helper.make_node("Flatten", [name], [f"{name}_flat"]) for name in SHAPES]
    nodes.append(helper.make_node("Concat", [f"{x}_flat" for x in SHAPES], ["all"], axis=1))
    nodes.append(helper.make_node("MatMul", ["all", "weights"], ["actions"]))
    size = sum(np.prod(shape) for shape in SHAPES.values())
    weights = np.random.default_rng(0).normal(0, 1e-4, (size, 6)).astype(np.float32)
    ends = [tensor(*port) for port in SHAPES.items()], [tensor("actions", [1, 6])]
    stored = [numpy_helper.from_array(weights, "weights")]
    graph = helper.make_graph(nodes, "cameras", *ends, stored)
    spec = arm_spec(inputs={name: {"observations": [term]} for name, term in TERMS.items()})
    write_bundle(folder / "bundle", spec, serialise_graph(graph))
    return write_deployment(folder, sensors=CAMERAS, latency={"delay": 0})


def scanning_dog(folder):
    """Write a walker's deployment, with a height scan whose size only its graph states."""
    scan = {"term": "array", "source": "heights", "offset": -0.3, "clip": 0.1, "scale": 5}
    scan |= {"clip_first": True, "history": 2}
    weights = np.random.default_rng(0).normal(0, 1e-3, (8, 12 + 2 * SCAN_POINTS))
    write_bundle(folder / "bundle", dog_spec(observations=[*SENSED, scan]), linear(weights))
    sensors = {"heights": {"kind": "array", "topic": "/height_scan", "invalid": 0.3}}
    return write_deployment(folder, dog(folder), sensors=sensors, latency={"delay": 0})


def draw_images(rng):
    depth = rng.uniform(0.1, 3, (48, 64)).astype(np.float32)
    depth[rng.random(depth.shape) < 0.2] = rng.choice([0, np.nan, np.inf])
    colour = rng.integers(0, 256, (2, 48, 64, 3), np.uint8)
    return {"wrist": colour[0], "front": colour[1], "range": depth}


def draw_scan(rng):
    heights = rng.normal(0.3, 0.1, SCAN_POINTS)
    heights[rng.integers(SCAN_POINTS)] = np.nan
    return {"heights": heights}


def as_trained(images):
    """Compute the three inputs with NumPy alone."""
    blocks = np.floor(images["wrist"].reshape(24, 2, 32, 2, 3).mean(axis=(1, 3)) + 0.5)
    depth = images["range"][::4, ::4]
    depth = np.where(np.isfinite(depth) & (depth > 0), depth, 2).clip(0.3, 2)
    return {
        "wrist": np.moveaxis((blocks / 255 - MEAN) / STD, 2, 0),
        "front": images["front"][:24:2, 16:48:2][::-1, :, ::-1] / 255,
        "range": (depth[None] - 1) / 0.5,
    }


def run_with(deployment, draw, seconds):
    """Record a run with these readings at 30 Hz, whose sensors then fall silent until a fault.

    Return the runner, and for each run of the graph its inputs and the newest readings.
    """
    loaded, rng, steps, newest = load_deployment(deployment), np.random.default_rng(1), [], {}
    recorder = SimRecorder(loaded, deployment.parent / "runs", "bench")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene_sensors, "find_sources", lambda *_: {})
        run = LockstepRunner(loaded, site(), SeedPurpose.EVALUATION.seed(0), False, recorder)
        step, build_feed, sent = run.scene.step, Network.build_feed, []

        def step_with_readings():
            if not len(sent) / 30 <= run.now < until:
                return step()
            sent.append(newest.update(draw(rng)))
            stamp = run.robot.stamp
            readings = {k: x if x.ndim == 1 else CameraFrame(stamp, x) for k, x in newest.items()}
            return [*readings.items(), *step()]

        def noting_feed(network, groups):
            steps.append((build_feed(network, groups), dict(newest)))
            return steps[-1][0]

        run.scene.step, until = step_with_readings, np.inf
        patch.setattr(Network, "build_feed", noting_feed)
        assert run.start() is None
        until = run.now + seconds
        while not run.fault and run.now < until + 1:
            run.step()
        run.flush_journals(after=0)
    assert recorder.close() is None
    return run, steps


@pytest.fixture(scope="module")
def with_cameras(tmp_path_factory):
    return run_with(camera_arm(tmp_path_factory.mktemp("cameras")), draw_images, 1.1)


def assert_replays_exactly(cli, run):
    result = run_replay(cli, run.recorder.folder)
    assert (result["max_error"], result["gaps"]) == (0, [])
    assert result["ticks"] > 30
    assert assert_snapshots_match_the_replay(run.recorder.folder) >= 4


def test_two_cameras_and_a_depth_image_match_training_and_replay(with_cameras, cli):
    run, steps = with_cameras
    assert len(steps) > 30
    for feed, images in steps:
        for name, expected in as_trained(images).items():
            np.testing.assert_allclose(feed[name], expected[None], rtol=0, atol=1e-5)
    assert_replays_exactly(cli, run)


def test_a_walker_s_height_scan_matches_training_and_replays(tmp_path, cli):
    run, steps = run_with(scanning_dog(tmp_path), draw_scan, 0.4)
    scans = [5 * np.clip(np.nan_to_num(x["heights"] - 0.3), -0.1, 0.1) for _, x in steps]
    expected = np.hstack([[scans[0], *scans[:-1]], scans])
    np.testing.assert_allclose([feed["obs"][0, 12:] for feed, _ in steps], expected, atol=1e-5)
    assert_replays_exactly(cli, run)
    assert "heights on /height_scan" in str(run.guard.fault)
    with pytest.raises(InputError, match="'heights' gives 5 values, and the policy takes 187"):
        run.offer("heights", np.zeros(5))


def test_a_stale_camera_is_a_fault_that_names_its_topic(with_cameras):
    run, _ = with_cameras
    assert run.fault == "stale_setpoint"
    assert "wrist on /wrist/image_raw" in str(run.guard.fault)
    assert "front" not in str(run.guard.fault)


def test_a_snapshot_holds_no_image_and_a_replay_can_start_from_it(with_cameras):
    recording = find_recording(with_cameras[0].recorder.folder)
    loaded = load_deployment(recording.deployment)
    snapshots = [x.snapshot for x in JournalReader(recording, loaded, "policy").pages()]
    objects = [part for snapshot in filter(None, snapshots) for part in snapshot]
    # One snapshot is from the enable, and one from a second later.
    assert sum(name == "camera_frame" for name, _ in objects) >= 2 * len(CAMERAS)
    kept = [part for part in objects if part[0] in ("camera_frame", "term_stack", "input_buffer")]
    assert max(len(json.dumps(part)) for part in kept) < 1000
    steps = [x for x in Replayer(recording, loaded, "policy", restore_all=True).steps() if x.event]
    assert sum("action" in (step.output or {}) for step in steps) > 30
    assert all(step.output == step.recorded for step in steps)


def test_a_frame_that_was_changed_in_the_bag_is_reported(with_cameras, cli, tmp_path):
    folder = shutil.copytree(with_cameras[0].recorder.folder, tmp_path / "run")
    last = int(30 * (with_cameras[0].now - 0.5))

    def change_one_pixel(topic, number, message):
        if (topic, number) == ("/front/image_raw", last):
            message.data = np.concatenate([255 - message.data[:1], message.data[1:]])

    rewrite_bag(bag_file(folder), change_one_pixel)
    assert "/front/image_raw" in json.dumps(run_replay(cli, folder, status=1))


def test_a_dry_run_names_each_sensor(tmp_path):
    loaded = load_deployment(camera_arm(tmp_path))
    preview = Preview(loaded)
    for name, pixels in draw_images(np.random.default_rng(0)).items():
        preview.on_reading(name, CameraFrame(0, pixels), 0.0)
    joints = loaded.joint_mapping.to_driver_state(JointSample(1, HOME, 0 * HOME))
    preview.on_reading(JOINTS, joints, 0.0)
    table = " ".join(" ".join(preview.take_report(0.0)[0]).split())
    assert "Sensor range: depth on /front/depth, with a timeout of 0.5 s" in table
    assert "range: depth range 0:192 192 values from -1.400 to 2.000" in table


def test_a_script_and_a_trace_give_the_images_as_arrays(tmp_path, cli):
    camera_arm(tmp_path)
    policy, rng = api.load_policy(tmp_path / "bundle"), np.random.default_rng(0)
    images = [draw_images(rng) for _ in range(3)]
    outputs = [policy.step(joint_position=HOME, **step) for step in images]
    with pytest.raises(InputError, match=r"range should be a float array .* in m"):
        policy.step(joint_position=HOME, **images[0] | {"range": np.ones((4, 4), np.uint16)})
    arrays = {"joint_names": ARM, "q": [HOME] * 3, "obs": np.zeros((3, 6))}
    arrays |= {"action": [x.action for x in outputs], "joint_targets": [x.targets for x in outputs]}
    arrays |= {f"sensor_{name}": [step[name] for step in images] for name in TERMS}
    arrays |= {name: [as_trained(step)[name] for step in images] for name in TERMS}
    np.savez(trace := tmp_path / "trace.npz", **arrays)
    status, output, _ = cli("check", tmp_path / "bundle", "--trace", trace, "--tolerance", 1e-5)
    assert (status, output.splitlines()[0]) == (0, "Sensor wrist: image")
    np.savez(trace, **arrays | {"front": np.array(arrays["front"])[..., ::-1]})
    assert "'channels' is rgb" in cli("check", tmp_path / "bundle", "--trace", trace)[1]


def test_only_an_array_may_share_another_sensor_s_topic(tmp_path):
    camera_arm(tmp_path)
    efforts = {"kind": "array", "topic": "/joint_states", "field": "effort"}
    loaded = load_deployment(write_deployment(tmp_path, sensors=CAMERAS | {"efforts": efforts}))
    assert loaded.deployment.topics.count("/joint_states") == 1
    for other in (CAMERAS["wrist"], efforts | {"topic": "/joint_command"}):
        with pytest.raises(InputError, match=f"one topic for two things: {other['topic']}"):
            load_deployment(write_deployment(tmp_path, sensors=CAMERAS | {"other": other}))


def test_a_release_covers_each_sensor_s_keys_and_its_terms(tmp_path):
    def hashes(**changes):
        sensors = CAMERAS | {"range": CAMERAS["range"] | changes}
        return load_deployment(write_deployment(tmp_path, sensors=sensors)).hashes

    camera_arm(tmp_path)
    assert hashes(topic="/moved") == hashes()
    assert hashes(unit=1e-4)["calibration"] != hashes()["calibration"]
    assert hashes(timeout=5)["calibration"] != hashes()["calibration"]
