import json
import os
import signal

import numpy as np
import pytest
from live_graph import PATIENCE, RELAXED, alive, sim2real
from policies import write, write_deployment
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter
from recordings import swaying_bundle
from std_msgs.msg import Float64MultiArray
from swap_helpers import IMPEDANCE, STIFF, scaled
from swaps.bad import bad_bundles
from swaps.variants import spoiled, variant

from sim2real_ros.ros import topics
from sim2real_ros.ros.topics import NEWEST, Topic

pytestmark = pytest.mark.live
COMMANDS = Topic("/joint_command", Float64MultiArray, NEWEST)


@pytest.fixture
def moving(start, tmp_path):
    """Starts a swaying arm, and gives its graph and its bundle."""
    # On a busy machine, a sway that repeats within the delays that are tried can look like one.
    own = swaying_bundle(tmp_path / "shelf" / "own", period=2.3)

    def run(**keys):
        usual = {"policy": "shelf/own", "autostart": True, "record": {"dir": "runs"}}
        patient = {"limits": RELAXED, "swap": {"deadline": 0.5, "probation": 600}}
        path = write_deployment(tmp_path, **usual | patient | keys)
        identified = write(tmp_path / "identified" / "site.yaml", {"format": 1}).parent
        graph = start("up", path, "--site", identified)
        graph.until_state("active")
        return graph, own

    return run


def get(remote, node, *names):
    request = GetParameters.Request(names=names)
    return remote.call(GetParameters, f"{node}/get_parameters", request, PATIENCE).values


def live(remote):
    return get(remote, "policy", "policy")[0].string_value


def swap(*arguments):
    done = sim2real("swap", *arguments, "--json", "--timeout", PATIENCE)
    answer = json.loads(done.stdout)
    assert done.returncode == (not answer["success"])
    return answer["success"], answer["message"]


def test_a_terminal_shadows_swaps_and_rolls_back_and_the_run_replays(moving, remote, tmp_path):
    graph, own = moving(**IMPEDANCE)
    commands, shadows = graph.collect(COMMANDS), graph.collect(topics.SHADOW)
    variant(own, "stiff", gains=STIFF, rate=25, action=scaled(1.1))

    def until_stiffness(value):
        graph.until(lambda: commands and commands[-1].data[12] == value)

    assert "no previous policy" in swap("--rollback")[1]
    assert swap("shelf/stiff", "--shadow")[0]
    graph.until(lambda: len(shadows) > 30 and "shadow_difference" in graph.values("policy"))
    assert 0.01 < max(json.loads(each.data)["difference"] for each in shadows) < 1
    assert swap("shelf/stiff") == (True, "shelf/stiff is live.")
    until_stiffness(800)
    graph.until(lambda: graph.values("policy").get("policy") == "shelf/stiff")
    status = json.loads(sim2real("status", "--json", "--timeout", PATIENCE).stdout)
    assert [status[key] for key in ("state", "policy", "shadow")] == [
        "active",
        *["shelf/stiff"] * 2,
    ]
    assert swap("--rollback")[0]
    assert live(remote) == str(own)
    until_stiffness(400)

    variant(own, "nan", spoiled(60, offset=np.nan))
    assert remote.set_policy_parameters({"policy": "shelf/nan", "shadow": ""}, PATIENCE) is None
    graph.until(lambda: "rolled back" in graph.values("policy").get("last_swap", ""))
    assert live(remote) == str(own)
    graph.until(lambda: not graph.hosts())
    assert "nan was rolled back" in sim2real("status", "--timeout", PATIENCE).stdout

    assert swap("shelf/stiff")[0]
    until_stiffness(800)
    assert "fault" not in graph.states
    os.kill(graph.nodes()["guard"], signal.SIGSTOP)
    graph.until_state("fault")
    commands.clear()
    graph.until(lambda: commands)
    assert commands[-1].data[12] == 800
    os.kill(graph.nodes()["guard"], signal.SIGCONT)
    (host,) = graph.hosts()
    assert graph.end() == 0
    graph.until(lambda: not alive(host))
    result = json.loads(sim2real("replay", tmp_path / "runs", "--json").stdout)
    assert result["identical"], result["first_divergence"]
    assert sum(" is live" in each["event"] for each in result["timeline"]) == 5


def test_bad_bundles_and_settings_are_refused_while_the_arm_moves_on(moving, remote, tmp_path):
    graph, own = moving()
    for kind, (folder, words) in bad_bundles(own, tmp_path).items():
        values = {"policy": str(folder), "latency.delay": 0.01}
        assert words in remote.set_policy_parameters(values, PATIENCE), kind
    assert [x.string_value for x in get(remote, "policy", "policy", "latency.delay")] == [
        str(own),
        "auto",
    ]
    for node, values, words in [
        ("policy", {"latency.delay": 5}, "from 0 to 0.2"),
        ("policy", {"residual.mode": "learn"}, "has no residual"),
        ("policy", {"polcy": "x"}, "Did you mean 'policy'?"),
        ("policy", {"policy": 1.5}, "should be a bundle's folder"),
        ("guard", {"limits.velocity": 1, "limits.tilt": 2}, "limits.tilt cannot be loosened"),
        ("guard", {"limits.velocity": [1.0]}, "one for each of"),
        ("guard", {"limits.force": 10}, "State limits.force"),
    ]:
        assert words in remote.set_parameters(node, values, PATIENCE)[1]
    assert remote.set_parameters("guard", {"limits.velocity": 1}, PATIENCE)[0]
    assert list(get(remote, "guard", "limits.velocity")[0].double_array_value) == [1] * 6

    client = remote.node.create_client(SetParameters, "policy/set_parameters")
    remote.call(SetParameters, "policy/set_parameters", SetParameters.Request(), PATIENCE)
    graph.until(client.service_is_ready)
    names = [str(variant(own, name)) for name in "ab"]
    requests = [[Parameter("policy", value=name).to_parameter_msg()] for name in names]
    calls = [client.call_async(SetParameters.Request(parameters=each)) for each in requests]
    graph.until(lambda: all(each.done() for each in calls))
    first, second = (each.result().results[0] for each in calls)
    assert (first.successful, "another swap is under way" in second.reason) == (True, True)
    assert live(remote) == names[0]

    for node in ("policy", "guard"):
        every = remote.call(ListParameters, f"{node}/list_parameters", ListParameters.Request(), 60)
        known = every.result.names
        pairs = zip(known, get(remote, node, *known), strict=True)
        dumped = [type(requests[0][0])(name=name, value=value) for name, value in pairs]
        loaded = remote.set_parameters(
            node, {each.name: Parameter.from_parameter_msg(each).value for each in dumped}, PATIENCE
        )
        assert loaded == (True, "")
        request = DescribeParameters.Request(names=[name for name in known if "." in name])
        told = remote.call(DescribeParameters, f"{node}/describe_parameters", request, PATIENCE)
        assert all(each.description and each.additional_constraints for each in told.descriptors)

    graph.until(lambda: len(graph.hosts()) == 1)
    os.kill(graph.hosts()[0], signal.SIGKILL)
    graph.until(lambda: live(remote) == str(own))
    assert (
        remote.set_policy_parameters({"policy": "shelf/far", "swap.force": True}, PATIENCE) is None
    )
    assert get(remote, "policy", "swap.force")[0].bool_value is False
    assert "fault" not in graph.states
    assert graph.end() == 0

    graph.states.clear()
    again, _ = moving()
    assert f"last live is {own.with_name('far')}" in again.output
    assert live(remote) == str(own)
