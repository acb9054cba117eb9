"""Helpers that record lock-step runs, edit their bags and replay them."""

import json
from pathlib import Path

from helpers import site
from mcap.reader import make_reader
from mcap.writer import Writer
from policies import arm_spec, linear, write_bundle, write_deployment

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording.message_codec import TYPE_STORE
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_recorder import SimRecorder
from sim2real_ros.sim.sim_robot import SeedPurpose

DELAYED_SITE = {"delay": {"command": 0.03, "state": 0.01, "jitter": 0.002}, "sensor_noise": 1}


def swaying_bundle(folder, size=0.05, period=0.7, **changes):
    """Write a policy that sways an arm. Its history, clock and last action are all state."""
    weights = [[0.01] * 26 + [0.0] * 2 for _ in range(6)]
    for row in weights:
        row[12] = size
    terms = ["joint_position_relative", {"term": "gait_clock", "period": period}, "last_action"]
    spec = arm_spec(observations=terms, history={"length": 2}, **changes)
    return write_bundle(folder, spec, linear(weights))


def swaying_arm(folder, **keys):
    """Write an arm's deployment with the swaying policy."""
    swaying_bundle(folder / "bundle")
    return write_deployment(folder, **keys)


def record(deployment, seconds, at=None, **conditions):
    """Record a run at a site with these conditions, and return its folder.

    `at` maps a time (s) to a function that is then called with the runner.
    """
    loaded, due = load_deployment(deployment), sorted((at or {}).items())
    recorder = SimRecorder(loaded, deployment.parent / "runs", "bench")
    seed, with_camera = SeedPurpose.EVALUATION.seed(0), "camera" in loaded.sources
    run = LockstepRunner(loaded, site(**conditions), seed, with_camera, recorder)
    assert run.start() is None
    while run.now < seconds:
        if due and run.now >= due[0][0]:
            due.pop(0)[1](run)
        run.step()
    run.flush_journals(after=0)
    assert recorder.close() is None
    return recorder.folder


def bag_file(run):
    """Return the MCAP file of a run that has only one."""
    (file,) = Path(run).glob("bag-*/*.mcap")
    return file


def rewrite_bag(file, change):
    """Pass each message through `change(topic, number, message)`, which edits it or returns False.

    False drops the message. The numbers count each topic's messages, from 1.
    """
    with file.open("rb") as stream:
        messages = list(make_reader(stream).iter_messages())
    with file.open("wb") as stream:
        writer, channels, counts = Writer(stream), {}, {}
        writer.start()
        for schema, channel, message in messages:
            if channel.id not in channels:
                kind = writer.register_schema(schema.name, schema.encoding, schema.data)
                channels[channel.id] = writer.register_channel(channel.topic, "cdr", kind)
            counts[channel.id] = counts.get(channel.id, 0) + 1
            content = TYPE_STORE.deserialize_cdr(message.data, schema.name)
            if change(channel.topic, counts[channel.id], content) is not False:
                data = bytes(TYPE_STORE.serialize_cdr(content, schema.name))
                writer.add_message(channels[channel.id], message.log_time, data, message.log_time)
        writer.finish()


def recorded_ticks(run):
    """Return the JSON records of a run's ticks."""
    with bag_file(run).open("rb") as stream:
        messages = make_reader(stream).iter_messages("/sim2real/policy/tick")
        return [json.loads(TYPE_STORE.deserialize_cdr(m.data, s.name).data) for s, _, m in messages]


def run_replay(cli, *arguments, status=0):
    """Run `sim2real replay`, check its exit status, and return its JSON."""
    code, output, messages = cli("replay", *arguments, "--json")
    assert code == status, messages or output[:500]
    return json.loads(output)
