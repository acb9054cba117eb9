"""A deployment's `scene`: the user's MJCF, its resets and its conditions of success."""

import json
import shutil

import numpy as np
import pinocchio as pin
import pytest
from helpers import assert_refused, site
from pick_cell import GANTRY, TOUCHING, cell_deployment
from policies import COBOT, HOME, Run, dog, standing_dog, still_arm, write

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.sim.scenes.registry import make_scene
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.tools.gate.releases import load_candidate_and_live
from sim2real_ros.tools.identify.log import MotionLog, Sample
from sim2real_ros.tools.identify.windows import split_windows
from sim2real_ros.tools.replay.recorded_objects import RecordedAttempt, start_of_attempt
from sim2real_ros.tools.replay.session import ReplaySession

pytestmark = pytest.mark.filterwarnings("ignore:Attaching a spec with an empty prefix")
LIFTED = {"body": "cube", "above": 0.87}


def scene_of(path, **conditions):
    return make_scene(load_deployment(path), site(**conditions), SeedPurpose.EVALUATION.seed(0))


def cell(folder, **keys):
    return scene_of(cell_deployment(folder, keys))


def run_for(scene, seconds):
    for _ in range(round(seconds / scene.physics.timestep)):
        scene.step()


def position(scene, body="cube"):
    return scene.physics.body_pose(body).translation.copy()


@pytest.mark.parametrize("task", [{}, {"success": "/touched", "reset": {"through": []}}])
def test_a_robot_anywhere_in_the_world_reaches_its_object(cli, tmp_path, task):
    path = cell_deployment(tmp_path, task=task)
    status, output, messages = cli("eval", path, "--episodes", 1, "--json")
    assert status == 0, messages
    result = json.loads(output)
    assert (result["successes"], result["faults"]) == (1, {})
    assert result["mean_cycle_s"] < 1


def test_each_attempt_gets_a_new_object_at_rest_with_no_service_asked_for(tmp_path):
    dropped = {"cube": {"x": [1.05, 1.15], "z": 0.85}}
    run = Run(cell_deployment(tmp_path, {"reset": dropped}))
    starts, outcomes = {}, []
    run.start()
    while len(outcomes) < 2:
        tick = run.step()
        outcomes += [tick.outcome.success] if tick and tick.outcome else []
        if run.policy.task.busy:
            starts.setdefault(run.policy.task.number, position(run.scene))
    assert outcomes == [True, True]
    assert abs(starts[1][0] - starts[2][0]) > 1e-3
    assert [starts[1][2], starts[2][2]] == pytest.approx([0.82, 0.82], abs=1e-3)


def test_a_reset_draws_what_is_stated_and_restores_the_rest(tmp_path):
    reset = {
        "cube": {"x": [1.0, 1.1], "yaw": [0.2, 0.4]},
        "marker": {"z": 1.5, "orientation": "random"},
        "cabinet": {"y": [2.5, 2.6]},
        "slide": {"position": [0.15, 0.2]},
    }
    scene = cell(tmp_path, reset=reset, keyframe="aside")
    physics, rows, rotations = scene.physics, [], []
    for _ in range(150):
        physics.objects.move("wedge", pin.SE3.Identity())
        scene.reset()
        yaw = pin.rpy.matrixToRpy(physics.body_pose("cube").rotation)[2]
        rows.append([*position(scene), yaw, *position(scene, "drawer")[:2]])
        rotations.append(physics.body_pose("marker").rotation.copy())
    assert np.min(rows, axis=0) == pytest.approx([1.0, 2.3, 0.82, 0.2, 1.75, 2.5], abs=0.008)
    assert np.max(rows, axis=0) == pytest.approx([1.1, 2.3, 0.82, 0.4, 1.8, 2.6], abs=0.008)
    assert position(scene, "wedge") == pytest.approx([0.5, 2, 0.8])
    assert position(scene, "marker") == pytest.approx([1.2, 2.2, 1.5])
    # Each entry of a uniformly random rotation is uniform from -1 to 1.
    assert np.abs(np.mean(rotations, axis=0)).max() < 0.15
    assert np.abs(np.mean(np.square(rotations), axis=0) - 1 / 3).max() < 0.08


def test_objects_are_not_reset_into_each_other(tmp_path):
    area = {"x": [1.2, 1.28], "y": 2}
    scene = cell(tmp_path, reset={"cube": area, "wedge": area})
    for _ in range(30):
        scene.reset()
        assert not -0.038 < (position(scene, "wedge") - position(scene))[0] < 0.018


@pytest.mark.parametrize(
    ("success", "expected"),
    [
        ({"body": "marker", "above": 0.95, "below": 1.05}, True),
        ({"body": "marker", "below": 0.95}, False),
        ({"site": "top", "near": [1.1, 2.1, 0.84], "within": 0.005}, True),
        ({"body": "cube", "near": "marker", "within": 0.2}, False),
        ({"body": "cube", "aligned_with": "marker", "angle": 0.35}, True),
        ({"body": "cube", "aligned_with": "marker", "angle": 0.25}, False),
        ({"joint": "slide", "below": 0.01}, True),
        ({"joint": "slide", "below": 0.01, "hold": 0.4}, False),
        ([{"joint": "slide", "below": 0.01}, LIFTED], False),
    ],
)
def test_conditions_of_success(tmp_path, success, expected):
    scene = cell(tmp_path, success=success, reset={"cube": {"yaw": 0.3}})
    run_for(scene, 0.3)
    assert scene.succeeded is expected


@pytest.mark.parametrize(("hold", "expected"), [(None, False), (0, True)])
def test_a_flung_cube_is_not_a_lifted_one(tmp_path, hold, expected):
    scene = cell(tmp_path, success=LIFTED | {"hold": hold})
    scene.physics.data.qvel[2] = 3.0  # it stays above the height for 0.57 s
    run_for(scene, 0.7)
    assert scene.succeeded is expected


def test_a_site_sets_an_objects_mass_and_friction(tmp_path):
    path = cell_deployment(tmp_path, options='<option gravity="3 0 -10"/>')
    slid = []
    for objects in ({}, {"cube": {"mass": 0.4, "friction": 0.1}}):
        scene = scene_of(path, objects=objects)
        start = position(scene)
        run_for(scene, 0.2)
        slid.append((position(scene) - start)[0])
    assert slid == pytest.approx([0, 0.5 * (3 - 0.1 * 10) * 0.2**2], abs=0.003)
    assert scene.physics.model.body("cube").mass == pytest.approx(0.4)
    with pytest.raises(InputError, match=r"objects.cub: .*no body 'cub'.*cube"):
        scene_of(path, changes=[{"at": 100, "objects": {"cub": {"mass": 1}}}])


def test_the_wrist_sensor_feels_the_scene(tmp_path):
    physics = cell(tmp_path).physics
    physics.place(np.array([0, 0, -0.279]))
    physics.hold(np.array([0, 0, -0.3]))
    physics.step(200)
    spring = 1000 * (physics.position[2] + 0.3)
    assert spring > 15
    assert physics.wrench.force == pytest.approx([0, 0, spring], abs=0.2)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"reset": {"cub": {"x": 1}}}, ["scene.reset.cub", "no body 'cub'", "cube, "]),
        ({"reset": {"frame": {"x": 1}}}, ["'frame' is a part of the robot"]),
        ({"reset": {"slide": {"position": [0, 0.21]}}}, ["from 0 to 0.2"]),
        ({"success": TOUCHING | {"near": "tap"}}, ["scene.success", "'tap'", "top", "marker"]),
        ({"success": {"body": "cube", "near": "top"}}, ["scene.success", "'within'"]),
        ({"success": {"body": "cube", "above": 0.07}}, ["true before the attempt", "world"]),
        ({"success": None}, ["Add scene.success"]),
        ({"sensors": None}, ["observes a goal", "scene.sensors.pose"]),
        ({"keyframe": "home"}, ["no keyframe 'home'", "aside"]),
        ({"model": "absent.xml"}, ["absent.xml"]),
        ({"model": str(COBOT)}, ["Give an MJCF"]),
        ({"plugin": "acme.pour"}, ["scene.plugin 'acme.pour'"]),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, keys, words):
    assert_refused(cli("eval", cell_deployment(tmp_path, {"settle": 0} | keys)), *words)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("wedge.obj", "absent.obj", "absent.obj"),
        ('prefix=""', 'prefix="left/"', "no joint 'x'.*left/x"),
        ("robots/gantry.xml", "other.xml", "joint 'y' has another place or direction"),
        ("<worldbody>", '<include file="cell.xml"/><worldbody>', "includes itself"),
    ],
)
def test_a_broken_scene_is_refused(tmp_path, old, new, message):
    path = cell_deployment(tmp_path)
    write(tmp_path / "other.xml", GANTRY.replace('axis="0 1 0"', 'axis="0 -1 0"'))
    write(tmp_path / "cell.xml", (tmp_path / "cell.xml").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        scene_of(path)


def test_the_scene_may_be_the_robots_model_too(tmp_path):
    path = cell_deployment(tmp_path, robot={"model": "cell.xml"})
    scene = scene_of(path)
    assert not scene.loaded.limits.floating
    assert scene.physics.root_pose.isIdentity(1e-6)
    assert scene.goal(1).position == pytest.approx(position(scene) + np.array([0, 0, 0.02]))


def test_a_free_object_with_many_joints_is_not_the_robot(tmp_path):
    chain = '<body pos=".1 0 0"><joint/><geom size=".01"/>' * 4 + "</body>" * 4
    toy = f'<body name="toy"><freejoint/><geom size=".01"/>{chain}</body></worldbody>'
    motors = '<actuator><motor joint="x"/></actuator>'
    robot = read_robot(write(tmp_path / "a.xml", GANTRY.replace("</worldbody>", toy + motors)))
    assert (robot.floating, robot.joints) == (False, ["x", "y", "z"])


def test_a_urdf_robot_is_found_in_its_scene(tmp_path):
    text = f"""<mujoco><asset><model name="arm" file="{COBOT}" content_type="text/xml"/></asset>
      <worldbody><frame pos="1 0 .5" euler="0 0 90"><attach model="arm" prefix=""/></frame>
      </worldbody></mujoco>"""
    write(tmp_path / "cell.xml", text)
    scene = scene_of(still_arm(tmp_path, scene={"model": "cell.xml"}))
    root = pin.SE3(pin.rpy.rpyToMatrix(0, 0, np.pi / 2), np.array([1, 0, 0.5]))
    assert scene.physics.root_pose.isApprox(root, 1e-5)
    tool = root.act(scene.loaded.model.tool_pose(HOME).translation)
    assert scene.physics.tool_position == pytest.approx(tool, abs=1e-5)


def test_a_walker_starts_and_is_judged_on_its_terrain(tmp_path):
    """There is no plane, and the ground lies below zero in one place and above it in another."""
    terrain = """<geom type="box" pos="0 0 -1.5" size="1 1 .5"/>
      <geom type="box" pos="3 0 .5" size="1 1 .5"/></worldbody>"""
    text = dog(tmp_path).read_text().replace("</worldbody>", terrain)
    write(tmp_path / "hill.xml", text.replace('<geom type="mesh" mesh="shell" density="0"/>', "")
          .replace('<mesh name="shell" file="absent.stl"/>', "")
          .replace('conaffinity="0"', 'conaffinity="1"'))  # fmt: skip
    for x, ground in ((0, -1), (3, 1)):
        scene = {"model": "hill.xml", "reset": {"trunk": {"x": x, "yaw": 1}}}
        task = {"kind": "walk", "seconds": 0.2}
        run = Run(standing_dog(tmp_path, scene=scene, task=task, latency={"delay": 0}))
        assert run.trial().success
        physics = run.scene.physics
        expected = [x, 0, ground + physics.standing_height]
        assert physics.root_pose.translation == pytest.approx(expected, abs=0.04)
        assert pin.rpy.matrixToRpy(physics.base.rotation)[2] == pytest.approx(1, abs=0.1)


def test_identify_leaves_out_the_time_of_a_grasp(tmp_path):
    """The third joint is told to close at 4 s, and an object stops it half-way."""
    loaded = load_deployment(cell_deployment(tmp_path, limits={"fingers": ["z"]}))
    times = np.arange(800) / 100
    targets = np.outer(times >= 4, [0, 0, -0.4])
    samples = [Sample(JointSample(0, row / 2, 0 * row), None, None, None) for row in targets]
    log = MotionLog(times, samples, times, JointCommand(*[targets] * 5), [(0, 8)], None)
    fitted, held_out = split_windows(log, loaded)
    assert 3.5 < max(times[window.compared[-1]] for window in fitted + held_out) < 4.05


def test_a_robot_runs_and_is_released_without_its_scene(tmp_path):
    hashes = load_deployment(cell_deployment(tmp_path)).hashes
    elsewhere = load_deployment(cell_deployment(tmp_path, {"model": "package://absent/cell.xml"}))
    assert elsewhere.hashes == hashes
    assert load_deployment(write(tmp_path / "bare.yaml", without_scene(tmp_path))).hashes == hashes


def without_scene(folder):
    return (folder / "deployment.yaml").read_text().partition("scene:")[0]


def test_the_gate_tries_both_releases_in_one_scene(tmp_path):
    candidate = cell_deployment(tmp_path)
    bare = write(tmp_path / "bare.yaml", without_scene(tmp_path))
    new, old = load_candidate_and_live(candidate, bare, print)
    assert old.loaded.deployment.scene == new.loaded.deployment.scene is not None
    easier = write(tmp_path / "easy.yaml", candidate.read_text().replace("0.025", "0.5"))
    with pytest.raises(InputError, match=r"its scene\.success is not that of"):
        load_candidate_and_live(easier, candidate, print)


BY_NAME = {
    "term": {"term": "object_position", "source": "top"},
    "sensors": {"top": {"kind": "pose", "topic": "/top"}},
}


@pytest.mark.parametrize("keys", [{}, BY_NAME])
def test_a_moved_run_is_simulated_again_with_its_objects_where_they_were(cli, tmp_path, keys):
    """Only a cube in the recorded place lets the attempt succeed."""
    scene = {"success": [TOUCHING, {"body": "cube", "near": [1.1, 2.1, 0.82], "within": 0.01}]}
    path = cell_deployment(tmp_path / "cell", scene | {"reset": None}, **keys)
    assert cli("eval", path, "--episodes", 2, "--record", tmp_path / "runs")[0] == 0
    (folder,) = (tmp_path / "runs").glob("2*")
    shutil.rmtree(tmp_path / "cell")
    recording = find_recording(folder.rename(tmp_path / "moved"))
    loaded = load_deployment(recording.deployment)
    aside = loaded.with_scene(loaded.deployment.scene.model_copy(update={"keyframe": "aside"}))
    result = ReplaySession(recording).resimulate(aside, None, 0.0)
    assert result["identical"]
    assert result["resim"]["successes"] == 1


@pytest.mark.parametrize(("start", "expected"), [(0, 30), (15, 30), (25, 25), (40, 30), (70, 60)])
def test_a_simulation_does_not_start_in_the_middle_of_an_attempt(start, expected):
    spans = [(10, False, 20), (30, True, 50), (60, True, None)]
    attempts = [RecordedAttempt(1, 1, began, whole, {}, ended) for began, whole, ended in spans]
    assert start_of_attempt(attempts, start) == expected
