"""Bags, incidents, the quota and a failing disk."""

import errno
import json
import os
import shutil
import struct
import threading

import numpy as np
import pytest
from mcap.reader import make_reader
from policies import dog, standing_dog, write
from recordings import run_replay
from rosbags.highlevel import AnyReader

from sim2real_ros.config.deployment import RecordSection
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.archive import write_archive
from sim2real_ros.recording.backlog import Backlog
from sim2real_ros.recording.bag_reader import BagFile
from sim2real_ros.recording.bag_writer import BagWriter, Channel
from sim2real_ros.recording.digest_file import DigestFile
from sim2real_ros.recording.incident_trigger import IncidentTrigger
from sim2real_ros.recording.losses import LossLog, read_losses
from sim2real_ros.recording.message_codec import decode_message, encode_message, standard_channel
from sim2real_ros.recording.recorder import Recorder, RecorderThread
from sim2real_ros.recording.run_folder import list_incidents

TYPE_NAME = "std_msgs/msg/UInt8MultiArray"
CHANNEL = standard_channel("/noise", TYPE_NAME)
SECOND = 10**9


def noise(second):
    return encode_message(
        TYPE_NAME, {"data": np.random.default_rng(second).integers(0, 255, 50_000)}
    )


@pytest.fixture
def new_run(loaded, tmp_path):
    def make(name, **settings):
        write_archive(tmp_path / name, loaded, "/sim2real", None)
        return Recorder(tmp_path / name, RecordSection(**settings))

    return make


def feed(recorder, seconds):
    for second in seconds:
        recorder.write(CHANNEL, noise(second), second * SECOND)
        recorder.flush(second * SECOND)


def seconds_in(folder):
    files = sorted(folder.glob("bag-*/*.mcap"))
    return [message.time // SECOND for file in files for message in BagFile(file).messages()]


def test_bags_are_split_by_size_with_nothing_lost_between(new_run, tmp_path):
    recorder = new_run("run", split_bytes=2e5)
    feed(recorder, range(1, 19))
    recorder.flush(20 * SECOND, closing=True)
    assert len(list((tmp_path / "run").glob("bag-*"))) == 5
    assert seconds_in(tmp_path / "run") == list(range(1, 19))


@pytest.mark.parametrize("continuous", [True, False])
def test_an_incident_spans_from_the_last_snapshot_before_it_to_the_time_after(
    new_run, tmp_path, continuous
):
    recorder = new_run("run", before=3, after=2, continuous=continuous)
    feed(recorder, range(1, 21))
    incident = recorder.begin_incident("fault", 20 * SECOND)
    assert recorder.begin_incident("fault", 20 * SECOND) is incident
    feed(recorder, range(21, 25))
    assert incident.done
    assert seconds_in(incident.folder) == list(range(12, 23))
    assert bool(seconds_in(tmp_path / "run")) is continuous


def test_the_quota_removes_the_oldest_but_never_a_fault_or_a_snapshot(new_run, tmp_path):
    foreign_bag = write(
        tmp_path / "mine" / "bag-000000" / "bag_0.mcap", "not a run of the recorder"
    )
    old = new_run("old", before=0, after=1)
    feed(old, [1])
    kept = [
        old.begin_incident(reason, SECOND).folder for reason in ("fault", "snapshot", "attempt")
    ]
    old.flush(SECOND, closing=True)
    kept.append(shutil.copytree(kept[0], tmp_path / "put here") / "bag-000000")
    busy = new_run("busy")
    feed(busy, [1])
    recorder = new_run("new", quota_bytes=1.5e6)
    feed(recorder, range(1, 60))
    assert [path.exists() for path in (*kept, foreign_bag)] == [True, True, False, True, True]
    assert (seconds_in(tmp_path / "old"), seconds_in(tmp_path / "busy")) == ([], [1])
    left = seconds_in(tmp_path / "new")
    assert left == list(range(left[0], 60))
    assert 10 < len(left) < 26
    assert not recorder.over_quota


def test_a_full_disk_drops_counted_messages_and_recording_resumes(new_run, tmp_path, monkeypatch):
    recorder = new_run("run")
    feed(recorder, range(1, 4))
    opened = type(tmp_path).open
    with monkeypatch.context() as full:
        os.dup2(os.open("/dev/full", os.O_WRONLY), recorder._bag._stream.fileno())
        full.setattr(
            type(tmp_path),
            "open",
            lambda path, mode="r", *rest, **keys: opened(
                type(path)("/dev/full") if "w" in mode else path, mode, *rest, **keys
            ),
        )
        feed(recorder, range(4, 10))
        assert os.strerror(errno.ENOSPC) in recorder.problem
        assert os.strerror(errno.ENOSPC) in recorder.begin_incident("fault", 9 * SECOND).problem
    feed(recorder, range(10, 14))
    assert (recorder.dropped_count, recorder.problem) == (6, None)
    assert seconds_in(tmp_path / "run") == [1, 2, 3, 10, 11, 12, 13]
    (loss,) = read_losses(tmp_path / "run")
    assert (loss.what, loss.messages, loss.cause) == ("bag", 6, "the disk was full")
    assert loss.start <= 4 < 9 <= loss.end <= 10
    (incident,) = list_incidents(tmp_path / "run")
    assert set(range(1, 11)) <= set(seconds_in(incident.folder)), "it waited in memory for room"


def test_a_digest_with_no_reserve_left_keeps_its_lines_until_there_is_room(tmp_path, monkeypatch):
    losses = LossLog(tmp_path)
    digest, attempts = DigestFile(tmp_path, losses), iter(range(100))

    def refuse(*_):
        next(attempts)
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as full:
        full.setattr(DigestFile, "_write", refuse)
        digest.append("first\n", SECOND)
    losses.save()
    assert [loss.what for loss in read_losses(tmp_path)] == ["digest"]
    digest.append("second\n", 2 * SECOND)
    digest.close(2 * SECOND)
    losses.save()
    assert (tmp_path / "digest.jsonl").read_text() == "first\nsecond\n"
    assert read_losses(tmp_path) == []


def test_an_incident_is_named_by_its_cause_and_shares_no_file_with_its_run(new_run, tmp_path):
    recorder = new_run("run")
    feed(recorder, [1])
    recorder.begin_incident("fault", SECOND, "stale_wrench")
    recorder.begin_incident("snapshot", SECOND, "../odd name")
    recorder.flush(2 * SECOND, closing=True)
    names = [incident.folder.name for incident in list_incidents(tmp_path / "run")]
    assert names == ["19700101-000001-1-stale_wrench-fault", "19700101-000001-2-_odd_name-snapshot"]
    assert len(list(tmp_path.rglob("deployment.yaml"))) == 3
    assert {path.stat().st_nlink for path in tmp_path.rglob("*") if path.is_file()} == {1}


def test_a_stuck_disk_never_blocks_and_what_does_not_fit_is_counted(new_run, tmp_path, monkeypatch):
    freed, write_message = threading.Event(), BagWriter.write
    monkeypatch.setattr(BagWriter, "write", lambda *args: freed.wait() and write_message(*args))
    writer = RecorderThread(new_run("run"), limit=260_000)
    for second in range(8):
        writer.write(CHANNEL, noise(second))
    freed.set()
    writer.close()
    assert (writer.overflow_count, len(seconds_in(tmp_path / "run"))) == (3, 5)


def test_a_queue_that_never_empties_holds_back_the_received_time_and_may_have_overflowed():
    backlog, overflows = Backlog(), []
    for now in range(100, 164):
        overflows.append(backlog.on_message("fast", 64, now))
        backlog.on_round(now)
    assert (backlog.received_until, overflows) == (100, [None] * 63 + [100])
    backlog.on_round(170)
    assert backlog.received_until == 163


def test_a_fault_that_no_journal_explains_is_the_watchdogs_but_a_remembered_one_is_not_new(loaded):
    begun, channel = [], standard_channel("/state", "std_msgs/msg/String")
    trigger = IncidentTrigger(loaded, lambda *incident: begun.append(incident))
    for second, state in enumerate(["fault", "fault", "stopped", "active", "fault"], 1):
        content = encode_message(channel.type_name, {"data": state})
        trigger.on_message(bag_topics.STATE, channel, content, second * SECOND)
        trigger.on_received(second * SECOND)
    assert begun == []
    trigger.on_received(6 * SECOND)
    assert begun == [("fault", "silent_guard")]


@pytest.mark.parametrize("type_name", ["acme_msgs/msg/Gauge", "std_msgs/msg/Float32"])
def test_a_new_or_changed_message_type_is_decoded_by_the_bags_definition(type_name):
    definition = "uint8 METRES=1\nfloat32 data  # a comment\nfloat32 variance"
    content = b"\0\1\0\0" + struct.pack("<2f", 1.5, 0.25)
    message = decode_message(Channel("/gauge", type_name, definition), content)
    assert (message.data, message.variance) == (1.5, 0.25)
    endless = "string[999999999] data"
    for bad_definition in ("", "float32 (", "Absent data", "Gauge data", "float32 class", endless):
        with pytest.raises(InputError, match="not a valid"):
            decode_message(Channel("/gauge", type_name, bad_definition), content)


def test_a_models_includes_and_meshes_are_archived(tmp_path):
    corners = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    write(tmp_path / "far" / "shell.obj", corners)
    text = dog(tmp_path).read_text().replace("absent.stl", "shell.obj").replace('density="0"', "")
    write(tmp_path / "parts" / "dog.xml", text)
    top = f'<mujoco><compiler meshdir="{tmp_path}/far"/><include file="parts/dog.xml"/></mujoco>'
    loaded = load_deployment(standing_dog(tmp_path, write(tmp_path / "scene.xml", top)))
    write_archive(tmp_path / "run", loaded, "/sim2real", None)
    (tmp_path / "far" / "shell.obj").unlink()
    (tmp_path / "parts" / "dog.xml").unlink()
    copy = load_deployment(tmp_path / "run" / "setup" / "deployment.yaml")
    assert copy.model.urdf == loaded.model.urdf


def test_eval_records_standard_bags_without_changing_its_results(cli, tmp_path):
    deployment = standing_dog(tmp_path, task={"kind": "walk", "seconds": 0.5}, lean=0.1)
    results = [
        json.loads(cli("eval", deployment, "--episodes", 2, "--json", *more)[1])
        for more in ([], ["--record", tmp_path / "runs"])
    ]
    run = tmp_path / "runs" / results[1].pop("run")
    assert results[0] == results[1]
    with AnyReader(list(run.glob("bag-*"))) as bag:
        read = {c.topic for c, _, data in bag.messages() if bag.deserialize(data, c.msgtype)}
    with next(run.glob("bag-*/*.mcap")).open("rb") as stream:
        assert {channel.topic for _, channel, _ in make_reader(stream).iter_messages()} == read
    assert {"/joint_states", "/imu/data", "/sim2real/recorded/guard/command"} < read
    assert read.isdisjoint({"/joint_command", "/sim2real/policy/setpoint"})
    result = run_replay(cli, tmp_path / "runs")
    assert (result["identical"], result["skipped_ticks"], result["gaps"]) == (True, 0, [])


def test_a_failed_attempt_leaves_an_incident(cli, deployment, tmp_path):
    biased = write(tmp_path / "site.yaml", {"format": 1, "goal_bias": [0.004, 0, 0]})
    path = deployment(task={"seconds": 1})
    cli("eval", path, "--site", biased, "--episodes", 1, "--record", tmp_path / "runs")
    (incident,) = tmp_path.glob("runs/*/incidents/*-timeout-attempt")
    assert "an attempt failed" in run_replay(cli, incident)["timeline"][-1]["event"]
    resim = run_replay(cli, incident, "--resim", "--site", biased, "--start", 1.5, status=1)[
        "resim"
    ]
    assert (resim["recurs"], resim["successes"]) == (True, 0)
    assert not run_replay(cli, incident, "--resim", "--start", 1.5)["resim"]["recurs"]
