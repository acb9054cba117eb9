"""Tasks and scenes from a user's own package, each in one file."""

import json
import subprocess
import sys

import pytest
from extensions import manual_example
from helpers import assert_refused
from pick_cell import cell_deployment
from policies import HOME, Run, still_arm, write, write_entry_points

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.poses import displacement

PACKAGE = '''
from sim2real_ros import api

class WaitSection(api.EpisodicSection):
    """An attempt succeeds on its tenth tick."""

    def create_task(self, context):
        return Wait(self, context)

@api.snapshot_state("toy.wait")
class Wait(api.EpisodicTask):
    ticks: int = 0

    def check_success(self, inputs, tool, timed_out):
        self.ticks += 1
        return True if self.ticks == 10 else None

class IdleSection(api.TaskSection):
    """It has no attempts."""

class HighScene(api.Scene):
    @property
    def succeeded(self):
        return self.physics.body_pose("tool").translation[2] > 10

    def score(self, success, seconds):
        return api.Trial(success and self.succeeded, seconds, {"error_m": 0.25})

class ContinuousScene(api.Scene):
    continuous = True
'''
ENTRY_POINTS = """
[sim2real_ros.tasks]
toy.wait = toy_tasks:WaitSection
toy.high = toy_tasks:WaitSection
toy.again = toy_tasks:WaitSection
toy.broken = toy_tasks:WaitSection
toy.idle = toy_tasks:IdleSection
[sim2real_ros.scenes]
toy.high = toy_tasks:HighScene
toy.again = toy_tasks:ContinuousScene
toy.broken = toy_tasks:Wait
acme.drawer = drawer_scene:DrawerScene
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    write(folder / "toy_tasks.py", PACKAGE)
    write(folder / "drawer_scene.py", manual_example("scenes.md", "drawer_scene.py"))
    write_entry_points(folder, "toy_tasks", ENTRY_POINTS)
    monkeypatch.syspath_prepend(folder)
    return folder


def deployment_of(folder, kind, **keys):
    return still_arm(folder, task={"kind": kind, "seconds": 2} | keys, latency={"delay": 0})


def evaluate(cli, deployment):
    status, output, messages = cli("eval", deployment, "--episodes", 2, "--json")
    assert status == 0, messages
    return json.loads(output)


def test_a_task_with_no_scene_is_judged_by_its_own_outcome(cli, tmp_path):
    result = evaluate(cli, deployment_of(tmp_path, "toy.wait"))
    assert (result["successes"], result["faults"]) == (2, {})
    assert result["mean_cycle_s"] == pytest.approx(0.2, abs=0.001)


def test_a_task_with_no_attempts_runs_for_its_seconds(cli, tmp_path):
    result = evaluate(cli, deployment_of(tmp_path, "toy.idle"))
    assert result["successes"] == 2
    assert result["mean_cycle_s"] == pytest.approx(2, abs=0.003)


def test_a_fault_fails_the_default_trial(tmp_path):
    run = Run(deployment_of(tmp_path, "toy.idle"), changes=[{"at": 1.5, "drop_rate": 1}])
    trial = run.trial()
    assert (trial.success, trial.fault) == (False, run.guard.fault.reason.name)


def test_a_scene_in_the_tasks_file_overrules_the_task(cli, tmp_path):
    result = evaluate(cli, deployment_of(tmp_path, "toy.high"))
    assert (result["successes"], result["faults"]) == (0, {})
    assert result["metrics"]["mean_error_m"] == 0.25


def test_a_continuous_scene_runs_its_trials_in_one_simulation(cli, tmp_path):
    """The task's count is never reset, so only the first attempt of a simulation succeeds."""
    result = evaluate(cli, deployment_of(tmp_path, "toy.again"))
    assert (result["successes"], result["faults"]) == (1, {})


def test_only_a_scene_can_replace_the_operator(cli, tmp_path):
    path = deployment_of(tmp_path, "toy.wait", success="operator")
    assert_refused(cli("eval", path), "cannot judge", "toy.wait")
    assert evaluate(cli, deployment_of(tmp_path, "toy.high", success="operator"))["faults"] == {}


@pytest.mark.filterwarnings("ignore:Attaching a spec with an empty prefix")
def test_the_manuals_plug_in_resets_and_judges_a_users_scene(tmp_path):
    scene = {"plugin": "acme.drawer", "options": {"opening": 0.15}, "success": None}
    run = Run(cell_deployment(tmp_path, scene))
    objects = run.scene.physics.objects
    assert objects.joint_position("slide") == 0.15
    assert not run.scene.succeeded
    run.start()
    while not run.policy.task.busy:
        run.step()
    objects.set_joint("slide", 0.0)
    objects.move("cube", run.scene.physics.body_pose("drawer") * displacement([0, 0, 0.05]))
    trial = run.trial()
    assert (trial.success, trial.measures["opening_m"]) == (True, pytest.approx(0, abs=0.005))


def test_a_scene_of_the_wrong_class_is_refused(cli, tmp_path):
    assert_refused(cli("eval", deployment_of(tmp_path, "toy.broken")), "toy.broken", "Scene")


def test_a_scene_reads_bodies_by_name(tmp_path):
    run = Run(deployment_of(tmp_path, "toy.wait"))
    assert run.scene.physics.body_pose("tool").isApprox(run.loaded.model.tool_pose(HOME), 1e-6)
    with pytest.raises(InputError, match=r"no body 'tol'.*tool"):
        run.scene.physics.body_pose("tol")


def test_a_file_that_defines_a_scene_loads_without_mujoco(package):
    code = "import sys, toy_tasks; assert 'mujoco' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=package, check=True, timeout=120)
