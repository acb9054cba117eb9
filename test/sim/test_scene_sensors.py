"""The simulated poses, cameras and arrays of a scene, and what a site does to them."""

import json
from concurrent.futures import Future

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from helpers import site
from pick_cell import cell_deployment
from policies import SENSED, Run, dog, dog_spec, linear, write, write_bundle, write_deployment
from pydantic import ValidationError

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.scene_section import SceneSection, SceneSensor
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.simulated_names import simulated_robot_names
from sim2real_ros.sim.mujoco_backend.render_process import render_process
from sim2real_ros.sim.mujoco_backend.renderers import RayCaster, WorldState
from sim2real_ros.sim.scenes.registry import make_scene
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.world_sensors import RAY_CASTER, View

pytestmark = pytest.mark.filterwarnings("ignore:Attaching a spec with an empty prefix")

# The camera looks down from 1 m above the table, on a red plate that is up and right in its image.
ADDITIONS = """<visual><quality offsamples="0" shadowsize="0"/>
  <headlight specular="0 0 0"/></visual>
  <asset><texture name="red" type="2d" builtin="flat" rgb1="1 0 0" width="8" height="8"/>
    <material name="red" texture="red"/></asset>
  <worldbody><camera name="above" pos=".5 1.4 1.8" fovy="30"/>
    <geom type="sphere" pos=".5 1.4 1.8" size=".1" contype="0" conaffinity="0"/>
    <geom type="box" pos=".7 1.5 .85" size=".1 .1 .05" material="red"/></worldbody>
  <sensor><jointpos name="opening" joint="slide"/>
    <framepos name="place" objtype="xbody" objname="marker"/></sensor>"""
SENSORS = {
    "cube": {"kind": "pose", "topic": "/cube"},
    "above": {"kind": "image", "topic": "/above"},
    "range": {"kind": "depth", "topic": "/range"},
    "unused": {"kind": "image", "topic": "/unused"},
    "place": {"kind": "array", "topic": "/place"},
}
CAMERAS = {"range": {"camera": "above"}, "unused": {"camera": "above"}}
SIZE = {"width": 16, "height": 12}
PLATE, TABLE = (3, 12), (9, 3)  # row, column
# The cube's place in the frame of the gantry, which is turned by 90 degrees.
CUBE = [0.1, -0.1, 0.02]


def observing(folder, terms, values, sources=None, **keys):
    """Write the gantry's deployment, with a policy that observes these terms and stands still."""
    scene = {"sensors": sources or {}, "reset": {}}
    path = cell_deployment(folder, scene, ADDITIONS, sensors=SENSORS, **keys)
    spec = {
        "format": 1,
        "rate": 20,
        "joints": ["x", "y", "z"],
        "default_position": 0,
        "gains": {"stiffness": 1000, "damping": 100, "gravity_compensation": True},
        "tool": "tip",
        "observations": terms,
        "action": {"kind": "joint_position", "scale": 1},
    }
    graph = linear(np.zeros((3, values)))
    write_bundle(folder / "bundle", spec, graph, folder / "robots" / "gantry.xml")
    return path


@pytest.fixture(scope="module")
def with_poses(tmp_path_factory):
    terms = [{"term": "object_position", "source": "cube"}, "goal_position"]
    terms.append({"term": "array", "source": "place"})
    sources = {"pose": {"site": "top"}}
    return load_deployment(observing(tmp_path_factory.mktemp("poses"), terms, 9, sources))


@pytest.fixture(scope="module")
def with_cameras(tmp_path_factory):
    terms = [
        {"term": "image", "source": "above"} | SIZE,
        {"term": "depth", "source": "range"} | SIZE,
    ]
    folder, task = tmp_path_factory.mktemp("cameras"), {"seconds": 0.2}
    return load_deployment(observing(folder, terms, 4 * 16 * 12, CAMERAS, task=task))


def scene_of(loaded, sources=None, **conditions):
    if sources is not None:
        section = loaded.deployment.scene
        stated = SceneSection.model_validate({"sensors": sources}).sensors
        loaded = loaded.with_scene(section.model_copy(update={"sensors": stated}))
    return make_scene(loaded, site(**conditions), SeedPurpose.EVALUATION.seed(0))


def readings(scene, seconds):
    """Step a scene, and return each sensor's readings with their times of arrival."""
    arrived = {}
    for _ in range(round(seconds / scene.physics.timestep)):
        for name, reading in scene.step():
            arrived.setdefault(name, []).append((scene.robot.time, reading))
    return arrived


def first(scene, name):
    return readings(scene, scene.physics.timestep)[name][0][1]


def test_sensors_with_no_entry_read_what_has_their_name(with_poses):
    arrived = readings(scene_of(with_poses), 0.1)
    assert arrived.keys() == {"joints", "cube", "place"}
    assert len(arrived["cube"]) == len(arrived["joints"])
    assert arrived["cube"][0][1].position == pytest.approx(CUBE, abs=1e-3)
    assert arrived["place"][0][1] == pytest.approx([1.2, 2.2, 1])


def test_an_array_joins_the_models_sensors_at_its_own_rate(with_poses):
    scene = scene_of(with_poses, {"place": {"sensor": ["place", "opening"], "rate": 20}})
    scene.physics.objects.set_joint("slide", 0.15)
    values = [reading for _, reading in readings(scene, 0.12)["place"]]
    assert np.array(values) == pytest.approx(np.tile([1.2, 2.2, 1, 0.15], (3, 1)))


@pytest.mark.parametrize("delay", [{"pose": 0.1, "camera": 0.2}, {"camera": 0.1, "state": 0.02}])
def test_a_late_pose_shows_the_object_as_it_was_at_its_stamp(with_poses, delay):
    scene = scene_of(with_poses, delay=delay)
    scene.physics.objects.move("cube", pin.SE3(np.eye(3), np.array([1.1, 2.1, 1.8])))
    late = readings(scene, 0.25)["cube"]
    assert len(late) > 10
    for arrival, pose in late:
        seen = pose.stamp / 1e9
        assert arrival - seen == pytest.approx(0.1, abs=1e-6)
        # Semi-implicit steps fall a little further than the parabola.
        fallen = 9.81 * seen * (seen + scene.physics.timestep) / 2
        assert pose.position[2] == pytest.approx(1 - fallen, abs=1e-6)


def test_a_requested_pose_is_as_late_as_a_streamed_one(with_poses):
    scene = scene_of(with_poses, delay={"pose": 0.05})
    while (answer := scene.answer(1)) is None:
        scene.step()
    assert (scene.robot.time, answer.stamp) == (pytest.approx(0.05), 0)
    assert answer.position == pytest.approx([0.1, -0.1, 0.04], abs=1e-6)


def test_every_pose_has_the_bias_and_an_error_that_is_new_in_each_attempt(with_poses):
    scene = scene_of(with_poses, goal_bias=[0.07, 0, 0], goal_noise=0.01)
    errors = {"cube": [], "pose": []}
    for _ in range(60):
        scene.begin_reset()
        for name, of_sensor in errors.items():
            seen = scene.sensors.read_pose(name).position
            assert scene.sensors.read_pose(name).position == pytest.approx(seen)
            of_sensor.append(seen - scene.sensors.true_pose(name).translation)
    for of_sensor in errors.values():
        assert np.mean(of_sensor, axis=0) == pytest.approx([0.07, 0, 0], abs=0.004)
        assert np.std(of_sensor, axis=0) == pytest.approx([0.01, 0.01, 0], abs=0.003)


def test_sensor_noise_reaches_poses_and_arrays(with_poses):
    arrived = readings(scene_of(with_poses, sensor_noise=10), 0.3)
    positions = [pose.position for _, pose in arrived["cube"]]
    assert np.std(positions, axis=0) == pytest.approx([0.005] * 3, rel=0.4)
    assert np.std([x for _, x in arrived["place"]], axis=0) == pytest.approx([0.01] * 3, rel=0.4)


def test_a_late_tracked_pose_lets_an_attempt_succeed(tmp_path):
    run = Run(cell_deployment(tmp_path, inputs={"track_pose": True}), delay={"pose": 0.2})
    assert "goal" in run.robot.sensor_names
    assert run.trial().success


def test_a_scenes_goals_never_reach_a_real_robot(with_poses):
    loaded = with_poses.with_task(None)
    assert "goal" in scene_of(loaded).robot.sensor_names
    assert loaded.deployment.inputs.pose in simulated_robot_names(loaded.deployment)


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        ({"cub": {"body": "cube"}}, "scene.sensors.cub: .* no such sensor.*'cube'.*range"),
        ({"cube": {"site": "lid"}}, "scene.sensors.cube: .*no site 'lid'.*top"),
        ({"unused": {"camera": "side"}}, "no camera 'side'.*above"),
        ({"place": {"sensor": "force"}}, "no sensor 'force'.*opening"),
        ({"place": {"body": "cube"}}, "kind is array.*height_scan"),
        ({"pose": {"camera": "above"}}, "kind is pose"),
        ({"above": {"camera": "above"}}, "no camera 'range'.*above.*scene.sensors.range"),
    ],
)
def test_a_wrong_source_is_named_with_what_exists(with_cameras, sources, words):
    with pytest.raises(InputError, match=words):
        scene_of(with_cameras, sources)


@pytest.mark.parametrize(
    "entry",
    [
        {},
        {"site": "a", "body": "b"},
        {"body": "b", "size": [8, 8]},
        {"camera": "c", "height_scan": {}},
        {"height_scan": {"x": [0]}},
        {"height_scan": {"x": [0], "y": [0], "resolution": 0.2}},
        {"height_scan": {"resolution": 1e-300}},
    ],
)
def test_keys_that_disagree_are_refused(entry):
    with pytest.raises(ValidationError):
        SceneSensor.model_validate(entry)


def test_cameras_show_the_scene_the_right_way_up_and_only_if_used(with_cameras):
    arrived = readings(scene_of(with_cameras), 0.06)
    assert arrived.keys() == {"joints", "above", "range"}
    assert [round(frame.stamp / 1e7) for _, frame in arrived["above"]] == [0, 5]
    colours, depths = (arrived[name][0][1].pixels for name in ("above", "range"))
    assert (colours.shape, depths.shape) == ((12, 16, 3), (12, 16))
    red, green, blue = colours[PLATE].astype(int)
    assert red > 100 > 10 > green + blue
    assert np.ptp(colours[TABLE]) < 5 < colours[TABLE].min()
    assert [depths[PLATE], depths[TABLE]] == pytest.approx([0.9, 1.0], abs=1e-4)


def test_a_site_dims_moves_delays_and_disturbs_the_cameras(with_cameras):
    nominal = first(scene_of(with_cameras), "above").pixels
    dim = first(scene_of(with_cameras, light=[0.5, 0.5]), "above").pixels
    assert dim == pytest.approx(nominal / 2, abs=1)
    moved = {"camera_offset": [0, 0, 0.05], "delay": {"camera": 0.02}, "sensor_noise": 1}
    ((arrival, frame),) = readings(scene_of(with_cameras, **moved), 0.03)["range"]
    assert arrival - frame.stamp / 1e9 == pytest.approx(0.02)
    table = frame.pixels[7:]
    assert (table.mean(), table.std()) == pytest.approx((1.05, 0.002), abs=7e-4)


def test_the_ray_caster_agrees_with_opengl(with_cameras):
    if render_process().name == RAY_CASTER:
        pytest.skip("this machine has no OpenGL")
    physics = scene_of(with_cameras).physics
    physics.model.cam_fovy[:] = 100
    state, view = WorldState.of(physics.model, physics.data), View("above", 40, 30, depth=True)
    drawn, cast = physics.sensors.expose(view)(), RayCaster(physics.model).draw(state, view)
    assert 0.1 < np.isinf(drawn).mean() < 0.9
    assert np.isclose(drawn, cast, atol=1e-3).mean() > 0.99


def test_the_ray_caster_follows_a_cameras_intrinsics():
    lens = 'resolution="20 10" sensorsize=".02 .01" focalpixel="10 20" principalpixel="3 2"'
    ball = '<geom size=".06" pos=".25 .125 -1"/>'
    text = f'<mujoco><worldbody><camera name="c" {lens}/>{ball}</worldbody></mujoco>'
    model = mujoco.MjModel.from_xml_string(text)
    model.vis.map.zfar = 1000
    state = WorldState.of(model, mujoco.MjData(model))
    depths = RayCaster(model).draw(state, View("c", 20, 10, depth=True))
    assert np.unravel_index(depths.argmin(), depths.shape) == (0, 9)


def test_eval_works_with_no_opengl_and_says_so(cli, with_cameras, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    status, output, messages = cli("eval", with_cameras.path, "--episodes", 1, "--json")
    assert status == 0, messages
    result = json.loads(output)
    assert (result["renderer"], result["faults"]) == (RAY_CASTER, {})


def test_slow_drawing_holds_back_no_joint_state(with_cameras, monkeypatch):
    scene, submitted = scene_of(with_cameras), []

    def submit(executor, draw):
        submitted.append((Future(), draw))
        return submitted[-1][0]

    monkeypatch.setattr("concurrent.futures.ThreadPoolExecutor.submit", submit)
    scene.sensors.draw_in_background()
    arrived = readings(scene, 0.2)
    assert arrived.keys() == {"joints"}
    assert len(arrived["joints"]) == 21
    assert len(submitted) == 3
    scene.physics.model.geom_rgba[:] = 0
    for future, draw in submitted:
        future.set_result(draw())
    frame = first(scene, "above")
    assert frame.stamp == round(1e9 * scene.physics.timestep)
    assert frame.pixels[PLATE][0] > 100


def test_a_height_scan_has_the_order_and_sign_of_its_framework(tmp_path):
    """The robot faces the world's y, with a step 0.1 m high ahead of it and to its left."""
    ground = """<geom type="plane" size=".1 .1 .1"/>
      <geom type="box" pos="-1.15 1.35 0" size="1 1 .1" rgba="0 0 0 0" group="3"/>
      <body pos="0 .6 .05"><freejoint/><geom type="box" size=".05 .05 .05"/></body></worldbody>"""
    text = dog(tmp_path).read_text().replace("</worldbody>", ground)
    for absent in (
        '<geom type="mesh" mesh="shell" density="0"/>',
        '<mesh name="shell" file="absent.stl"/>',
    ):
        text = text.replace(absent, "")
    write(tmp_path / "step.xml", text.split("<keyframe>")[0] + "</mujoco>")
    spec = dog_spec(observations=[*SENSED, {"term": "array", "source": "heights"}])
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((8, 12 + 187))))
    scene = {"model": "step.xml", "reset": {"trunk": {"yaw": np.pi / 2}}}
    sensors = {"heights": {"kind": "array", "topic": "/heights"}}
    loaded = load_deployment(
        write_deployment(tmp_path, dog(tmp_path), scene=scene, sensors=sensors)
    )
    x, y = np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11)
    listed = {"x": x.tolist(), "y": y.tolist(), "offset": -0.5}
    for grid, indexing in (({}, "xy"), ({"ordering": "yx"}, "ij"), (listed, "ij")):
        scene = scene_of(loaded, {"heights": {"height_scan": grid}})
        heights = first(scene, "heights")
        ahead, left = (axis.ravel() for axis in np.meshgrid(x, y, indexing=indexing))
        step = 0.1 * ((ahead > 0.35) & (left > 0.15))
        expected = scene.physics.root_pose.translation[2] - step + grid.get("offset", 0)
        assert heights == pytest.approx(expected, abs=1e-9)
