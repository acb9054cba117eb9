"""A seeded part of the scenario campaign, and proof that it finds faults and shrinks them."""

import subprocess
import sys
from dataclasses import replace

import pytest
from helpers import ROOT

from scenarios.campaign import run_campaign, summarise
from scenarios.deployments import SETTINGS
from scenarios.draw import draw
from scenarios.fixes import FIXES, without
from scenarios.habits import HABITS
from scenarios.robots import ROBOTS
from scenarios.scenario import Scenario
from scenarios.shrink import shrink
from scenarios.world import CONDITIONS, run

SEARCHED_SEEDS = range(3000)


def assert_no_violation(outcomes):
    assert {seed: each.violation for seed, each in outcomes.items() if each.rule} == {}


def first_finding(name):
    """Return the first scenario that shows the fault of a fix, which the caller has taken out."""
    fix = FIXES[name]
    scenarios = filter(fix.concerns, (draw(seed, fix.healthy) for seed in SEARCHED_SEEDS))
    return next((scenario for scenario in scenarios if run(scenario).rule in fix.rules), None)


def test_no_scenario_shows_unsafe_motion():
    outcomes = run_campaign(range(200))
    assert_no_violation(outcomes)
    summary = summarise(outcomes)
    assert summary["reached_active"] > 150
    assert len(summary["faults"]) > 12


def test_no_healthy_scenario_is_stopped_or_refused():
    outcomes = run_campaign(range(50), healthy=True)
    assert_no_violation(outcomes)
    assert all(outcome.active and not outcome.faults for outcome in outcomes.values())


@pytest.mark.parametrize("name", FIXES)
def test_a_fault_is_found_again_without_its_fix(name):
    with without(name):
        scenario = first_finding(name)
    assert scenario
    assert run(scenario).violation is None


def test_everything_that_is_described_is_drawn():
    scenarios = [draw(seed) for seed in SEARCHED_SEEDS]
    assert {scenario.robot for scenario in scenarios} == ROBOTS.keys()
    assert {name for scenario in scenarios for name in scenario.settings} == SETTINGS.keys()
    assert {name for scenario in scenarios for name in scenario.habits} == HABITS.keys()
    assert {step[0] for scenario in scenarios for step in scenario.script} > CONDITIONS.keys()


def test_a_failure_shrinks_to_a_test_that_fails_only_without_the_fix():
    start = (("wait", 0.2), ("enable",), ("wait_until_active",), ("wait", 0.3))
    script = (*start, ("stop",), ("reset",))
    large = Scenario(
        "arm", "sway", ("calibrated",), ("noise", "other_turn", "late"), script, seed=1
    )
    names = {"Scenario": Scenario, "run": run}
    with without("wrapped_joints"):
        small = shrink(large)
        exec(small.as_test("unasked_motion"), names)
        with pytest.raises(AssertionError):
            names["test_arm_shows_no_unasked_motion"]()
    assert replace(small, script=()) == Scenario("arm", "still", habits=("other_turn",), seed=1)
    assert [step[0] for step in small.script] == ["wait", "enable", "wait_until_active"]
    names["test_arm_shows_no_unasked_motion"]()


def test_the_oracle_imports_nothing_of_the_product():
    code = "import sys, scenarios.oracle; sys.exit('sim2real_ros' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "test", check=True)
