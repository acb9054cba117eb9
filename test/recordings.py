"""Making recordings in lock-step, and tampering with them."""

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
    """It sways, and has a history, a clock and its own last action to remember."""
    weights = [[0.01] * 26 + [0.0] * 2 for _ in range(6)]
    for row in weights:
        row[12] = size
    seen = ["joint_position_relative", {"term": "gait_clock", "period": period}, "last_action"]
    spec = arm_spec(observations=seen, history={"length": 2}, **changes)
    return write_bundle(folder, spec, linear(weights))


def swaying_arm(folder, **keys):
    swaying_bundle(folder / "bundle")
    return write_deployment(folder, **keys)


def record(deployment, seconds, at=None, kind=LockstepRunner, **faults):
    """The run folder. `at` maps a second to what is then done to the run."""
    loaded, due = load_deployment(deployment), sorted((at or {}).items())
    tape = SimRecorder(loaded, deployment.parent / "runs", "bench")
    run = kind(
        loaded, site(**faults), SeedPurpose.EVALUATION.seed(0), "camera" in loaded.sources, tape
    )
    assert run.start() is None
    while run.now < seconds:
        if due and run.now >= due[0][0]:
            due.pop(0)[1](run)
        run.step()
    run.flush_journals(after=0)
    assert tape.close() is None
    return tape.folder


def bag_file(run):
    (file,) = Path(run).glob("bag-*/*.mcap")
    return file


def rewrite_bag(file, change):
    """`change` is given each message's topic, its number there and itself; False drops it."""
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
    with bag_file(run).open("rb") as stream:
        messages = make_reader(stream).iter_messages("/sim2real/policy/tick")
        return [json.loads(TYPE_STORE.deserialize_cdr(m.data, s.name).data) for s, _, m in messages]


def run_replay(cli, *arguments, status=0):
    code, output, messages = cli("replay", *arguments, "--json")
    assert code == status, messages or output[:500]
    return json.loads(output)
