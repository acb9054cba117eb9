"""Swapping policies, and setting parameters, on a simulated arm that is moving."""

import json
import os
import re
import signal
import time

import numpy as np
import pytest
from extensions import run_manual_script
from live_graph import LIMITS, REAL_TIME, TIMEOUT, alive, sim2real
from policies import write, write_deployment
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from recordings import swaying_bundle
from std_msgs.msg import Float64MultiArray
from swap_helpers import IMPEDANCE, STIFF, scaled
from swaps.bad import bad_bundles
from swaps.variants import spoiled, variant

from sim2real_ros import api
from sim2real_ros.ros import topics
from sim2real_ros.ros.names import simulated_name
from sim2real_ros.ros.topics import NEWEST, Topic

pytestmark = pytest.mark.live
COMMANDS = Topic(simulated_name("/joint_command"), Float64MultiArray, NEWEST)
DELAY = 0.005  # s


@pytest.fixture
def start_arm(start, tmp_path):
    """Starts a swaying arm, and returns its graph and its bundle."""
    first_bundle = swaying_bundle(tmp_path / "shelf" / "first")

    def run(**keys):
        keys |= {"policy": "shelf/first", "autostart": True, "record": {"dir": "runs"}}
        # The long probation lets a test break a policy at its leisure.
        swap = {"probation": 600} | ({} if REAL_TIME else {"deadline": 0.5})
        path = write_deployment(tmp_path, limits=LIMITS, swap=swap, **keys)
        identified = write(tmp_path / "identified" / "site.yaml", {"format": 1}).parent
        graph = start("up", path, "--site", identified)
        graph.until_state("active")
        return graph, first_bundle

    return run


def get_parameters(client, node, *names):
    request = GetParameters.Request(names=names)
    return client.call(GetParameters, f"{node}/get_parameters", request, TIMEOUT).values


def live_policy(client):
    return get_parameters(client, "policy", "policy")[0].string_value


def swap(*arguments):
    process = sim2real("swap", *arguments, "--json", "--timeout", TIMEOUT)
    answer = json.loads(process.stdout)
    assert process.returncode == (not answer["success"])
    return answer["success"], answer["message"]


def test_a_terminal_shadows_swaps_and_rolls_back_and_the_run_replays(start_arm, client, tmp_path):
    graph, first_bundle = start_arm(**IMPEDANCE)
    commands, shadows = graph.collect(COMMANDS), graph.collect(topics.SHADOW)
    variant(first_bundle, "stiff", gains=STIFF, rate=25, action=scaled(1.1))

    def until_stiffness(value):
        graph.until(lambda: commands and commands[-1].data[12] == value)

    assert "no previous policy" in swap("--rollback")[1]
    assert swap("shelf/stiff", "--shadow")[0]
    graph.until(lambda: len(shadows) > 30 and "shadow_difference" in graph.values("policy"))
    assert 0.01 < max(json.loads(tick.data)["difference"] for tick in shadows) < 1
    assert swap("shelf/stiff")[1].startswith("shelf/stiff is live. It is on probation until")
    until_stiffness(800)
    graph.until(lambda: graph.values("policy").get("policy") == "shelf/stiff")
    status = json.loads(sim2real("status", "--json", "--timeout", TIMEOUT).stdout)
    assert [status[key] for key in ("state", "policy", "shadow")] == [
        "active",
        *["shelf/stiff"] * 2,
    ]
    assert swap("--rollback")[0]
    assert live_policy(client) == str(first_bundle)
    until_stiffness(400)

    variant(first_bundle, "nan", spoiled(60, offset=np.nan))
    assert client.set_policy_parameters({"policy": "shelf/nan", "shadow": ""}, TIMEOUT) is None
    graph.until(lambda: "rolled back" in graph.values("policy").get("last_swap", ""))
    assert live_policy(client) == str(first_bundle)
    graph.until(lambda: not graph.workers())
    assert "nan was rolled back" in sim2real("status", "--timeout", TIMEOUT).stdout

    assert swap("shelf/stiff")[0]
    until_stiffness(800)
    assert "fault" not in graph.states
    os.kill(graph.nodes()["guard"], signal.SIGSTOP)
    graph.until_state("fault")
    commands.clear()
    graph.until(lambda: commands)
    assert commands[-1].data[12] == 800
    os.kill(graph.nodes()["guard"], signal.SIGCONT)
    (worker,) = graph.workers()
    assert graph.end() == 0
    graph.until(lambda: not alive(worker))
    result = json.loads(sim2real("replay", tmp_path / "runs", "--json").stdout)
    assert result["identical"], result["first_divergence"]
    assert sum(" is live" in entry["event"] for entry in result["timeline"]) == 5


def test_bad_bundles_and_settings_are_refused_while_the_arm_moves_on(start_arm, client, tmp_path):
    graph, first_bundle = start_arm()
    assert client.set_policy_parameters({"latency.delay": DELAY}, TIMEOUT) is None
    for kind, (folder, words) in bad_bundles(first_bundle, tmp_path).items():
        values = {"policy": str(folder), "latency.delay": 0.01}
        assert words in client.set_policy_parameters(values, TIMEOUT), kind
    policy, delay = get_parameters(client, "policy", "policy", "latency.delay")
    assert (policy.string_value, delay.double_value) == (str(first_bundle), DELAY)
    assert client.set_policy_parameters({"latency.delay": "auto"}, TIMEOUT) is None
    assert get_parameters(client, "policy", "latency.delay")[0].string_value == "auto"
    assert client.set_policy_parameters({"latency.delay": DELAY}, TIMEOUT) is None
    for node, values, words in [
        ("policy", {"latency.delay": 5}, "from 0 to 0.2"),
        ("policy", {"residual.mode": "learn"}, "has no residual"),
        ("policy", {"polcy": "x"}, "Did you mean 'policy'?"),
        ("policy", {"policy": 1.5}, "should be a bundle's folder"),
        ("guard", {"limits.velocity": 1, "limits.tilt": 2}, "limits.tilt cannot be loosened"),
        ("guard", {"limits.velocity": [1.0]}, "one for each of"),
        ("guard", {"limits.force": 10}, "State limits.force"),
    ]:
        assert words in client.set_parameters(node, values, TIMEOUT)[1]
    assert client.set_parameters("guard", {"limits.velocity": 1}, TIMEOUT)[0]
    assert list(get_parameters(client, "guard", "limits.velocity")[0].double_array_value) == [1] * 6

    setter = client.node.create_client(SetParameters, "policy/set_parameters")
    client.call(SetParameters, "policy/set_parameters", SetParameters.Request(), TIMEOUT)
    graph.until(setter.service_is_ready)
    names = [str(variant(first_bundle, name)) for name in "ab"]
    requests = [[Parameter("policy", value=name).to_parameter_msg()] for name in names]
    calls = [setter.call_async(SetParameters.Request(parameters=request)) for request in requests]
    graph.until(lambda: all(call.done() for call in calls))
    first, second = (call.result().results[0] for call in calls)
    assert (first.successful, "another swap is under way" in second.reason) == (True, True)
    assert live_policy(client) == names[0]

    for node in ("policy", "guard"):
        listed = client.call(
            ListParameters, f"{node}/list_parameters", ListParameters.Request(), 60
        )
        known = listed.result.names
        pairs = zip(known, get_parameters(client, node, *known), strict=True)
        dumped = {name: parameter_value_to_python(value) for name, value in pairs}
        assert client.set_parameters(node, dumped, TIMEOUT) == (True, "")
        request = DescribeParameters.Request(names=[name for name in known if "." in name])
        described = client.call(DescribeParameters, f"{node}/describe_parameters", request, TIMEOUT)
        assert all(d.description and d.additional_constraints for d in described.descriptors)

    graph.until(lambda: len(graph.workers()) == 1)
    os.kill(graph.workers()[0], signal.SIGKILL)
    graph.until(lambda: live_policy(client) == str(first_bundle))
    assert (
        client.set_policy_parameters({"policy": "shelf/far", "swap.force": True}, TIMEOUT) is None
    )
    assert get_parameters(client, "policy", "swap.force")[0].bool_value is False
    assert "fault" not in graph.states
    assert graph.end() == 0

    graph.states.clear()
    restarted, _ = start_arm()
    assert f"last live is {first_bundle.with_name('far')}" in restarted.output
    assert live_policy(client) == str(first_bundle)
    assert "undid a tightened limit: limits.velocity was 1," in restarted.output
    check_the_manual_s_script_and_its_log(restarted)


def check_the_manual_s_script_and_its_log(graph):
    assert graph.client.call_guard("stop", TIMEOUT)[0]
    graph.until_ready()
    began, earlier = time.time(), len(graph.output)
    script = run_manual_script("operate.py")
    assert script["status"]["changed_parameters"]["limits.velocity"]["value"] == 0.5
    assert script["status"]["undone_limits"] == {}
    timeline = api.read_run(script["incident"]).timeline
    assert any("limits.velocity" in event.text for event in timeline)
    graph.until(lambda: "operator: stop" in graph.output[earlier:])
    for words in ("parameter: limits.velocity", "operator: enable", "operator: snapshot"):
        logged_at = re.search(rf"\[([\d.]+)\].*{words}", graph.output[earlier:])[1]
        assert began <= float(logged_at) <= time.time()
