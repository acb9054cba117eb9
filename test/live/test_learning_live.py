"""The learner in a live graph. Whether it converges is for benchmarks/learning.py to show."""

import json
import os
import signal
import time
from dataclasses import replace

import numpy as np
import pytest
from live_graph import LIMITS, TIMEOUT, alive, sim2real
from policies import write
from residuals import BASE_SHA256, constant_weights, tracking_episode
from rosbags.highlevel import AnyReader
from swaps.variants import spoiled, variant

from sim2real_ros.residual.experience import Experience, PromotionStatus
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.residual.weights import decode_weights
from sim2real_ros.ros import convert, topics

pytestmark = [pytest.mark.live, pytest.mark.learns]
SITE = {"format": 1, "camera_size": [320, 240]}


def stored_residual(folder, base_sha256):
    """The `residual` section for stored weights, version 1, that miss the hole by 0.1 m.

    Even an untrained learner predicts better, and soon offers a candidate. The bounds keep any
    correction within the hole's play, so attempts succeed whichever weights act.
    """
    folder.mkdir()
    save_residual(folder, {"task": constant_weights([0.1, 0, 0], base=base_sha256)})
    return {"weights": str(folder), "max_correction": 0.0001, "max_turn": 0}


def last_messages(bags):
    """The last message of each topic. Every topic that a bag lists must have one."""
    last = {}
    for path in bags:
        with AnyReader([path]) as bag:
            raw = {source.topic: (data, source.msgtype) for source, _, data in bag.messages()}
            assert set(raw) == set(bag.topics)
            last |= {topic: bag.deserialize(*message) for topic, message in raw.items()}
    return last


def test_the_graph_learns_through_a_kill_and_a_swap_and_writes_a_bag(
    start, client, deployment, loaded, tmp_path
):
    path = deployment(
        limits=LIMITS,
        residual=stored_residual(tmp_path / "stored", loaded.bundle.sha256),
        autostart=True,
        record={"dir": "runs"},
        policy_dirs=["."],
        swap={"deadline": 0.5},
    )
    graph = start("up", path, "--site", write(tmp_path / "site.yaml", SITE))
    outcomes = graph.collect(topics.OUTCOME)

    def live_version():
        return graph.values("policy").get("residual_version")

    graph.until(lambda: live_version() == "1")
    assert "starts with residual.weights" in graph.values("policy")["residual_start"]
    graph.until(lambda: graph.values("policy").get("residual_trying") == "2")
    graph.until(lambda: list(tmp_path.glob("runs/learning*/*/state.safetensors")))
    os.kill(graph.nodes()["residual"], signal.SIGKILL)
    graph.until(lambda: "is started again" in graph.output)
    graph.statuses.pop("residual")
    graph.until(lambda: "episodes" in graph.values("residual"))
    assert int(graph.values("residual")["episodes"]) > 2
    assert list(tmp_path.glob("runs/*/residual/*.onnx"))

    (tmp_path / "shipped").symlink_to(loaded.bundle.folder)
    other = {"policy": str(variant(tmp_path / "shipped", "other", spoiled(0, 0.95)))}
    assert client.set_policy_parameters(other, TIMEOUT) is None
    graph.until(lambda: live_version() == "0")
    assert "is set aside" in graph.values("policy")["residual_set_aside"]
    graph.until(lambda: list(tmp_path.glob("runs/*/residual-*/residual.yaml")))
    assert client.roll_back(TIMEOUT, TIMEOUT)[0]
    graph.until(lambda: live_version() != "0")
    assert "fault" not in graph.states

    assert "one of off" in client.set_policy_parameters({"residual.mode": "x"}, TIMEOUT)
    assert client.set_policy_parameters({"residual.mode": False}, TIMEOUT) is None
    count = len(outcomes)
    graph.until(lambda: outcomes[count:] and json.loads(outcomes[-1].data)["residual_version"] == 0)
    incident = sim2real("snapshot").stdout.strip()
    nodes = graph.nodes()
    assert len(nodes) == 6
    assert graph.end() == 0
    assert not any(map(alive, nodes.values()))

    # A slow machine takes long enough to fill several bags.
    bags = sorted((tmp_path / "runs").glob("*/bag-*"))
    (run,) = {bag.parent for bag in bags}
    assert load_residual(run / "residual", loaded.bundle.sha256)["task"].version > 0
    last = last_messages(bags)
    assert "/joint_command" not in last
    assert last["/sim2real/recorded/guard/command"].name == list(loaded.model.joints)
    assert last["/wrist/image_raw"].data.std() > 10
    assert len(last["/sim2real/recorded/residual/weights"].data) > 10_000
    page = tmp_path / "report.html"
    report = json.loads(sim2real("report", run, "--episodes", 0, "-o", page, "--json").stdout)
    assert report["episodes"] >= len(outcomes) > 2
    assert 0 < report["latency_s"]["reaction"]["p50"] <= report["latency_s"]["reaction"]["max"]
    assert report["residual"]["size"]["correction"]["max"] > 0
    for recording in (run, incident):
        result = json.loads(sim2real("replay", recording, "--json").stdout)
        assert result["identical"], result["first_divergence"]
        assert result["ticks"] > 20 < result["commands"]


def test_a_remote_learner_resumes_from_its_own_folder_after_a_kill(start, client, tmp_path):
    rng, provenance = np.random.default_rng(0), Provenance("tracking", BASE_SHA256)
    experience, sent = client.advertise(topics.EXPERIENCE), []

    def next_candidate(learner, live):
        """Act as the robot: send episodes, with those weights live, until a candidate arrives."""
        learner.until(lambda: learner.values("residual"))
        sent.clear()
        offers = learner.collect(topics.WEIGHTS)
        deadline = time.monotonic() + TIMEOUT
        while not client.wait(lambda: offers, 0.3):
            assert time.monotonic() < deadline, learner.output
            sent.append(episode := tracking_episode(rng))
            header = provenance, "joints", 1
            ending = Experience(*header, len(episode), {}, episode.ending, PromotionStatus(live, 0))
            for message in (Experience(*header, 0, episode.steps), ending):
                experience.publish(convert.from_bytes(message.encode()))
        return decode_weights(offers[0].data.tobytes())

    folder = tmp_path / "workstation" / "residual"
    learner = start("learner", "-o", folder.parent)
    first = next_candidate(learner, None)
    learner.end(signal.SIGKILL)

    learner = start("learner", "-o", folder.parent)
    zeros = {name: 0 * values for name, values in first.actor.parameters.items()}
    live = replace(first, actor=replace(first.actor, parameters=zeros))
    assert next_candidate(learner, live).version > first.version
    # Only with the episodes from before the kill does it have more than were sent since.
    learner.until(lambda: int(learner.values("residual").get("tracking_episodes", 0)) > len(sent))
    assert learner.end() == 0
    assert list(folder.glob("checkpoints/*/state.safetensors"))
    assert load_residual(folder, BASE_SHA256)["joints"].version == first.version
