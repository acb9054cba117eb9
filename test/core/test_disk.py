"""Writes that leave the old state or the whole new one, and folders that one command writes to."""

import errno
import itertools
import shutil
from pathlib import Path

import pytest

from sim2real_ros.core.disk import build_folder, describe_os_error, lock_folder, open_atomically
from sim2real_ros.core.errors import InputError

FILES = {"a": "1", "b": "2"}


def build(folder):
    with build_folder(folder) as draft:
        for name, text in FILES.items():
            (draft / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_write_that_fails_keeps_the_old_file_and_names_it(tmp_path):
    (path := tmp_path / "table.csv").write_text("old")
    (tmp_path / ".table.csv.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as raised, open_atomically(path) as stream:
        stream.write(b"new")
    assert describe_os_error(raised.value).startswith(f"{path}: the disk is full")
    assert contents(tmp_path) == {"table.csv": "old"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_can_be_built_again_after_a_kill_at_any_rename(tmp_path, monkeypatch, exists):
    (out := tmp_path / "first" / "out").parent.mkdir()
    if exists:
        out.mkdir()
    rename, numbers, states = Path.rename, itertools.count(), []

    def copy_then_rename(source, target):
        states.append(shutil.copytree(out.parent, tmp_path / str(next(numbers))))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copy_then_rename)
        build(out)
    assert len(states) == (len(FILES) if exists else 1)
    for state in states:
        build(state / "out")
        assert (list(state.iterdir()), contents(state / "out")) == ([state / "out"], FILES)


def test_a_build_that_fails_leaves_nothing_and_a_full_folder_is_never_touched(tmp_path):
    with pytest.raises(OSError, match="full"), build_folder(tmp_path / "out"):
        raise OSError(errno.ENOSPC, "full")
    assert not any(tmp_path.iterdir())
    (tmp_path / "mine").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        build(tmp_path)
    assert contents(tmp_path) == {"mine": "mine"}


def test_a_second_writer_is_refused_until_the_first_has_ended(tmp_path):
    with lock_folder(tmp_path), pytest.raises(InputError, match="another command is writing"):
        build(tmp_path)
    build(tmp_path)
    assert contents(tmp_path) == FILES
