"""The writing commands, each with small inputs and with what counts as complete in its folder."""

import copy
import io
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import yaml
from helpers import CONFIG
from policies import COBOT, HOME, arm_spec, linear, write, write_bundle, write_deployment
from recordings import record
from typing_extensions import override

from sim2real_ros.cli.main import main
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.disk import MIB, sha256
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.bag_reader import BagFile
from sim2real_ros.recording.bag_writer import BagWriter
from sim2real_ros.recording.graph_recorder import GraphRecorder
from sim2real_ros.recording.record_dir import claim_record_folders
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.runtime.guard_events import EstopSignal
from sim2real_ros.tools.report.runs import read_runs

_NAMESPACE = "/sim2real"
_REACH_SPEC = arm_spec(observations=["joint_position_relative", "goal_position"])
_NO_DELAY = {"latency": {"delay": 0}}
# The recorder is given a run's messages in this many bursts, each of which it has time to flush.
_BURSTS = 3
_BURST_SECONDS = 0.27


class Inputs:
    """The deployments and runs that the commands read. Each is made when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def reach(self) -> Path:
        """A deployment whose arm starts at its goal."""
        folder = self.folder / "reach"
        write_bundle(folder / "bundle", _REACH_SPEC, linear(np.zeros((6, 9))))
        pose = load_deployment(self.moving).model.tool_pose(HOME)
        goal = np.r_[pose.translation, np.roll(as_goal(pose).quaternion_xyzw, 1)]
        task = {"kind": "reach", "seconds": 0.2, "goals": [goal.tolist()]}
        return write_deployment(folder, task=task, **_NO_DELAY)

    @cached_property
    def moving(self) -> Path:
        """A deployment whose arm moves all of its joints."""
        clocks = [{"term": "gait_clock", "period": period} for period in (0.7, 1.9)]
        weights = np.random.default_rng(0).uniform(-0.05, 0.05, (6, 4))
        write_bundle(self.folder / "moving/bundle", arm_spec(observations=clocks), linear(weights))
        return write_deployment(self.folder / "moving", **_NO_DELAY)

    @cached_property
    def faulty_run(self) -> Path:
        """A short run that ends in a fault."""
        press = EstopSignal("/estop", True)
        run = record(self.moving, 1.0, {0.7: lambda run: run.send_to_guard(press)})
        assert run_folder.list_incidents(run)
        return run


class Command:
    """A command line whose results are the same bytes each time. It runs in its own folder.

    Attributes:
        is_repeatable: Whether each file that it leaves must be one of an undisturbed run.
    """

    is_repeatable = True

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def prepare(self, folder: Path) -> None:
        """Put earlier results in the folder."""

    def run(self) -> int:
        """Run it in this process, and return its exit status."""
        sys.argv = ["sim2real", *map(str, self._arguments)]
        try:
            main()
        except SystemExit as ended:
            return ended.code
        return 0

    def run_quietly(self) -> None:
        """Run it in this process, and show its output only if it fails."""
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            status = self.run()
        assert status == 0, output.getvalue()

    def complete(self, folder: Path) -> set[str]:
        """Name, with its hash, everything in the folder that must not be lost."""
        return {_describe(file, folder) for file in _visible_files(folder)}

    def lost(self, before: set[str], after: set[str]) -> bool:
        """Return whether something that was complete is gone."""
        return not before <= after

    def gave_way(self, missing: set[str]) -> set[str]:
        """Return those of the missing items that a full disk is allowed to cost."""
        return set()

    def check_after_full_disk(self, folder: Path, status: int) -> list[str]:
        """Assert what else must hold after a full disk, and return notes for the table."""
        return ["ended with an error"] if status else []

    def is_finished(self, folder: Path, whole: set[str]) -> bool:
        """Return whether the folder has the whole result, given that of an undisturbed run."""
        return whole <= self.complete(folder)


class Report(Command):
    """`report`, which replaces an earlier report."""

    def __init__(self, run: Path, inputs: Inputs) -> None:
        super().__init__("report", run, "--episodes", 0)
        self._earlier = inputs.folder / "earlier" / "report.html"
        other = run_folder.list_incidents(run)[0].folder
        self._write_earlier = Command("report", other, "--episodes", 0, "-o", self._earlier)

    @override
    def prepare(self, folder: Path) -> None:
        if not self._earlier.exists():
            self._write_earlier.run_quietly()
        shutil.copytree(self._earlier.parent, folder, dirs_exist_ok=True)

    @override
    def lost(self, before: set[str], after: set[str]) -> bool:
        return not {item.split()[0] for item in before} <= {item.split()[0] for item in after}


class Learn(Command):
    """`learn`, which goes on from the episodes that it had counted."""

    is_repeatable = False

    def __init__(self, deployment: Path) -> None:
        super().__init__(
            "learn", deployment, "--learner", "tracking", "--minutes", 0.03, "-o", "out"
        )
        self._base = load_deployment(deployment).bundle.sha256

    @override
    def complete(self, folder: Path) -> set[str]:
        out = folder / "out"
        items = {
            _describe(file, folder) for file in (folder / "notes.txt", *out.rglob("episode-*"))
        }
        if (out / "residual.yaml").exists():
            load_residual(out, self._base)
        if episodes := self._progress(folder).get("episodes"):
            items |= set((out / "curve.csv").read_text().splitlines()[: 1 + episodes])
        return items

    @override
    def is_finished(self, folder: Path, whole: set[str]) -> bool:
        progress = self._progress(folder)
        if not progress.get("finished"):
            return False
        load_residual(folder / "out", self._base)
        return (folder / "out/curve.csv").read_text().count("\n") == 1 + progress["episodes"]

    def _progress(self, folder: Path) -> dict:
        file = folder / "out/learning.yaml"
        return yaml.safe_load(file.read_text()) if file.exists() else {}


class Recording(Command):
    """A command that adds a run to a folder which holds an earlier one of the same deployment."""

    is_repeatable = False
    _earlier: Path | None = None

    def __init__(self, inputs: Inputs, *arguments: object) -> None:
        super().__init__(*arguments)
        self._kept = inputs.folder / f"earlier-{type(self).__name__}"

    @override
    def prepare(self, folder: Path) -> None:
        if not self._kept.exists():
            self.run_quietly()
            (self._earlier,) = _runs(folder)
            self._messages = _count_messages(self._earlier)
            shutil.copytree(folder, self._kept, symlinks=True)
        else:
            shutil.copytree(self._kept, folder, symlinks=True, dirs_exist_ok=True)

    @override
    def complete(self, folder: Path) -> set[str]:
        """Every file of the earlier run, and every message that can be read from a bag."""
        files = [folder / "notes.txt", *_visible_files(self._earlier)]
        items = {_describe(file, folder) for file in files}
        for run in set(_runs(folder)) - {self._earlier}:
            for bag in run.glob("bag-*/*.mcap"):
                with suppress(InputError):
                    count = sum(1 for _ in BagFile(bag).messages())
                    items |= {f"{bag.relative_to(folder)} {number}" for number in range(count)}
        return items

    @override
    def check_after_full_disk(self, folder: Path, status: int) -> list[str]:
        """A run that lacks any message must say so in a report."""
        if status:
            return ["ended with an error"]
        newest = _runs(folder)[-1]
        assert newest != self._earlier, "no run was recorded"
        if _count_messages(newest) == self._messages:
            return []
        (run,) = read_runs([newest], lambda _: None)
        assert any("the disk was full" in problem for problem in run.problems), run.problems
        return ["reported lost messages"]

    @override
    def is_finished(self, folder: Path, whole: set[str]) -> bool:
        newest = _runs(folder)[-1]
        if newest == self._earlier or _count_messages(newest) != self._messages:
            return False
        return not read_runs([newest], lambda _: None)[0].problems


class Recorder(Recording):
    """The recorder node's logic and writing thread, given the messages of a run with a fault."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self._loaded = load_deployment(inputs.moving)
        self._source = list(find_recording(inputs.faulty_run).files[0].messages())

    @override
    def prepare(self, folder: Path) -> None:
        """Add an old bag larger than an incident, for a disk that is full from the start."""
        super().prepare(folder)
        bag = BagWriter(run_folder.next_bag_folder(self._earlier))
        first = self._source[0]
        bag.write(first.channel, np.random.default_rng(0).bytes(MIB), time.time_ns())
        bag.close()

    @override
    def run(self) -> int:
        run = run_folder.new_run_folder(claim_record_folders(self._loaded).runs)
        recorder = GraphRecorder(run, self._loaded, _NAMESPACE, None)
        for burst in np.array_split(np.arange(len(self._source)), _BURSTS):
            for channel, content, _ in (self._source[number] for number in burst):
                recorder.write(channel.name.removeprefix(f"{_NAMESPACE}/"), channel, content)
            time.sleep(_BURST_SECONDS)
        recorder.close()
        return 0

    @override
    def gave_way(self, missing: set[str]) -> set[str]:
        return {item for item in missing if "/bag-" in item and "/incidents/" not in item}

    @override
    def check_after_full_disk(self, folder: Path, status: int) -> list[str]:
        """The fault's incident must be whole, whenever the disk filled."""
        notes = super().check_after_full_disk(folder, status)
        incidents = run_folder.list_incidents(_runs(folder)[-1])
        assert [incident.cause for incident in incidents] == ["estop"], incidents
        recording = find_recording(incidents[0].folder)
        load_deployment(recording.deployment)
        assert recording.files[0].finished, "the incident was cut short"
        assert _count_messages(recording.folder) == self._messages, "the incident lacks messages"
        return notes


def make_command(name: str, inputs: Inputs) -> Command:
    """Return one of the benchmark's commands, and write the inputs that it needs."""
    match name:
        case "import":
            spec = write(inputs.folder / "spec.yaml", _REACH_SPEC)
            graph = inputs.reach.parent / "bundle/policy.onnx"
            return Command("import", graph, "--robot", COBOT, "--spec", spec, "-o", "bundle")
        case "train":
            return Command("train", _small_recipe(inputs.folder), "-o", "bundle")
        case "learn":
            return Learn(inputs.reach)
        case "gate":
            options = "--margin", 0.5, "--max-sites", 8
            return Command("gate", inputs.reach, "--live", inputs.reach, *options)
        case "eval":
            return Recording(inputs, "eval", inputs.reach, "--episodes", 2, "--record", "runs")
        case "identify":
            _fit_only_once()
            return Command("identify", record(inputs.moving, 4), "-o", "site")
        case "report":
            return Report(inputs.faulty_run, inputs)
        case "replay":
            return Command("replay", inputs.faulty_run, "--csv", "ticks.csv")
    return Recorder(inputs)


def _fit_only_once() -> None:
    """Make `identify` reuse its first fit, which takes seconds and writes nothing."""
    from sim2real_ros.tools.identify import session

    fit, results = session.identify, []

    def first_fit(*arguments: object) -> dict:
        if not results:
            results.append(fit(*arguments))
        return copy.deepcopy(results[0])

    session.identify = first_fit


def _small_recipe(folder: Path) -> Path:
    """Write a recipe of one iteration, and make that iteration use one environment."""
    from sim2real_ros.tools.train import train

    train._ENVIRONMENTS = 1
    recipe = yaml.safe_load((CONFIG / "recipes/insertion.yaml").read_text())
    changes = {"steps": 1, "deployment": str(CONFIG / "insertion.yaml")}
    return write(folder / "recipe.yaml", recipe | changes)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder, without the hidden drafts of unfinished writes."""
    for path in folder.rglob("*"):
        if path.is_file() and "/." not in f"/{path.relative_to(folder)}":
            yield path


def _describe(file: Path, folder: Path) -> str:
    return f"{file.relative_to(folder)} {sha256(file.read_bytes())[:12]}"


def _runs(folder: Path) -> list[Path]:
    """List the runs of `eval` or of the recorder, oldest first."""
    return run_folder.list_runs(next(folder.glob("ros/sim2real/[!.]*"), folder / "runs"))


def _count_messages(recording: Path) -> int:
    return sum(1 for bag in recording.glob("bag-*/*.mcap") for _ in BagFile(bag).messages())
