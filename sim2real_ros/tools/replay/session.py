"""The operations of `sim2real replay` on a run folder or an incident."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import IO, Any

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.actions import Action
from sim2real_ros.recording.bag_reader import BagFile, repair_bag
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.run_folder import (
    ATTEMPT_INCIDENT,
    BAG_PATTERN,
    INCIDENTS_DIR,
    RESIDUAL_DIR,
    SETUP_DIR,
)
from sim2real_ros.ros.priority import exit_with_parent
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tools.replay.comparison import TOLERANCE
from sim2real_ros.tools.replay.findings import (
    NodeFindings,
    replay_node,
    seconds_since,
    summarise_findings,
)
from sim2real_ros.tools.replay.guard_comparison import GuardComparison
from sim2real_ros.tools.replay.guard_summary import summarise_guard, why_not_comparable
from sim2real_ros.tools.replay.replacement import ReplacedSetpoints, compare_open_loop
from sim2real_ros.tools.replay.replayer import refuse_unfit_journal
from sim2real_ros.tools.report.run_digest import read_stored_lines

# From this size of recording, the guard is replayed in a second process.
_PARALLEL_BYTES = 2e6
# A simulation covers this long before a failure, and this long after it.
_SIMULATED_SECONDS = 5.0


def load_replacement(
    recording: RecordedRun, deployment: Path | None, policy: Path | None
) -> LoadedDeployment:
    """Load the recorded deployment, or the user's, with the user's policy if one is given.

    A fix is tried before it is released, so it need not match its manifest. A deployment that
    takes up its last promoted residual gets the weights that the run started with.
    """
    bundle = load_bundle(policy) if policy else None
    loaded = load_deployment(deployment or recording.deployment, bundle)
    residual, started_with = loaded.deployment.residual, recording.folder / SETUP_DIR / RESIDUAL_DIR
    resumes = residual and residual.resume and not (residual.weights or loaded.deployment.release)
    if resumes and started_with.is_dir():
        loaded = loaded.with_residual(weights=started_with)
    if bundle or resumes:
        try:
            PolicyRuntime(loaded)
        except InputError:
            # As in a swap or a restart, weights of another policy or set-up are set aside.
            loaded = loaded.with_residual(weights=None)
    return replace(loaded, release_differences=None)


class ReplaySession:
    """Replays one recording. Each public method returns the JSON object of `sim2real replay`.

    Outputs must match bit for bit, or within TOLERANCE if the libraries or the processor differ.
    Where a method takes `keep_parameters`, the recorded changes of parameters apply only with it.
    """

    def __init__(self, recording: RecordedRun) -> None:
        self._recording = recording
        self._loaded = load_deployment(recording.deployment)
        self._tolerance = TOLERANCE if recording.version_differences else 0.0

    def verify(self) -> dict[str, Any]:
        """Recompute the policy's and the guard's outputs, and compare them with the journals.

        If a changed limit may be behind the last fault, also find out whether it is.
        """
        result = self._summarise()
        if (fault := result["fault"]) and fault["parameters"]:
            _, guard = self._compare_guards(self._loaded, None, keep_parameters=False)
            fault["recurs_without_parameters"] = guard["recurs"]
        return result

    def compare_with(
        self, other: LoadedDeployment, table: IO[str] | None, keep_parameters: bool = False
    ) -> dict[str, Any]:
        """Run another policy and guard on the recorded inputs. `table` gets the targets as CSV."""
        verified = self._summarise() | self._describe_ignored(keep_parameters)
        compared, setpoints = compare_open_loop(
            self._recording, self._loaded, other, keep_parameters, self._tolerance, table
        )
        first = compared.pop("first_divergence")
        if setpoints:
            in_guard, compared["guard"] = self._compare_guards(other, setpoints, keep_parameters)
            reason = compared["guard"].get("not_compared")
            if reason and not first and other.hashes["limits"] != self._loaded.hashes["limits"]:
                raise InputError(
                    f"{other.path}: its limits cannot be tried on the recorded inputs, as "
                    f"{reason}. Add --resim, or change only the limits."
                )
            # The guard's answer to another setpoint is an effect of the policy's difference.
            if in_guard and (first is None or in_guard["tick"] < first["tick"] - 1):
                first = in_guard
        # If the recording itself does not replay, that is the divergence to report.
        if verified["identical"]:
            compared |= {"identical": first is None, "first_divergence": first}
        return verified | compared

    def resimulate(
        self,
        other: LoadedDeployment,
        site: Path | None,
        start: float | None,
        keep_parameters: bool = False,
    ) -> dict[str, Any]:
        """Simulate from the recorded state at `start` (s), by default shortly before a failure."""
        # Imported here, so that a plain replay needs no simulator.
        from sim2real_ros.sim.site import load_site
        from sim2real_ros.tools.replay.resim import resimulate

        conditions = load_site(site, other.model.joints) if site else None
        result, began = self._summarise(), self._findings[0].began
        fault = result["fault"]
        failed_attempt = not fault and self._recording.manifest.incident == ATTEMPT_INCIDENT
        end = fault["time_s"] if fault else result["seconds"]
        if start is None:
            start = _start_before(result, end) if fault or failed_attempt else 0.0
        end += _SIMULATED_SECONDS if fault or failed_attempt else 0.0
        span = began + round(start * 1e9), began + round(end * 1e9)
        # If the journal replays, an exception is a bug, which `gate` must not skip as bad input.
        with nullcontext() if result["identical"] else refuse_unfit_journal():
            outcome = resimulate(
                self._recording, self._loaded, other, conditions, *span, keep_parameters
            )
        outcome["from_s"] = seconds_since(began, outcome.pop("from"))
        same_fault = bool(fault) and outcome["fault"] == fault["reason"]
        fails_again = failed_attempt and outcome["successes"] < outcome["attempts"]
        outcome["recurs"] = same_fault or fails_again
        return result | self._describe_ignored(keep_parameters) | {"resim": outcome}

    def try_fix(
        self, other: LoadedDeployment, site: Path | None, start: float | None, keep_parameters: bool
    ) -> dict[str, Any]:
        """Simulate a changed set-up. If the fault is gone, simulate the recorded one too."""
        result = self.resimulate(other, site, start, keep_parameters)
        if result["fault"] and not result["resim"]["fault"]:
            unchanged = self.resimulate(self._loaded, site, start, keep_parameters=True)
            result["resim"]["recurs_unchanged"] = unchanged["resim"]["recurs"]
        return result

    @cached_property
    def _findings(self) -> tuple[NodeFindings, NodeFindings]:
        """The results of a plain replay of the policy and of the guard."""
        recording, tolerance = self._recording, self._tolerance
        if sum(file.path.stat().st_size for file in recording.files) < _PARALLEL_BYTES:
            policy = replay_node(recording, self._loaded, "policy", tolerance)
            return policy, replay_node(recording, self._loaded, "guard", tolerance)
        with ProcessPoolExecutor(1, get_context("fork"), exit_with_parent) as pool:
            guard = pool.submit(_replay_guard, recording, tolerance)
            return replay_node(recording, self._loaded, "policy", tolerance), guard.result()

    @cached_property
    def _earlier_actions(self) -> list[Action]:
        """The changes of parameters, swaps and promotions in an incident's run before it began."""
        run, began = self._recording.whole_run, self._findings[0].began
        if run == self._recording.folder:
            return []
        # The digest outlasts the run's bags. If it is lost, the values in force are still shown.
        actions = (action for line in read_stored_lines(run) for action in line.actions)
        # The incident's first page has events from just before it began.
        first = min([began, *(x.time for findings in self._findings for x in findings.actions)])
        return [
            action
            for action in actions
            if action.kind in ("parameter", "policy") and action.time < first
        ]

    def _summarise(self) -> dict[str, Any]:
        manifest = self._recording.manifest
        return summarise_findings(self._recording, *self._findings, self._earlier_actions) | {
            "run": str(self._recording.folder),
            "simulated": manifest.simulated,
            "unit": manifest.unit,
            "site": manifest.site,
            "tolerance": self._tolerance,
        }

    def _describe_ignored(self, keep_parameters: bool) -> dict[str, Any]:
        """Name the parameters whose recorded changes a replacement does not get."""
        actions = (action for findings in self._findings for action in findings.actions)
        names = {action.details["name"] for action in actions if "name" in action.details}
        return {"ignored_parameters": [] if keep_parameters else sorted(names)}

    def _compare_guards(
        self, other: LoadedDeployment, setpoints: ReplacedSetpoints | None, keep_parameters: bool
    ) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        """Return the other guard's first divergence, and the `guard` of the JSON object."""
        if reason := why_not_comparable(self._loaded, other):
            return None, {"not_compared": reason, "recurs": None}
        guards = GuardComparison(
            self._recording, self._loaded, other, keep_parameters, self._tolerance
        )
        guards.run(setpoints)
        policy, guard = self._findings
        first = None
        if guards.divergence:
            time, signal = guards.divergence
            first = {"tick": policy.tick_at(time), "signal": signal, "node": "guard"}
            first["time_s"] = seconds_since(policy.began, time)
        faults = [action.time for action in guard.actions if action.kind == "fault"]
        return first, summarise_guard(guards, max(faults, default=None), policy.began)


def _start_before(result: dict[str, Any], failed_at: float) -> float:
    """Choose when to start a simulation (s): never before the enable that led to the failure."""
    enables = [entry["time_s"] for entry in result["timeline"] if entry["event"] == "starting"]
    earliest = failed_at - _SIMULATED_SECONDS if result["fault"] else 0.0
    return max([earliest, 0.0, *(time for time in enables if time < failed_at)])


def _replay_guard(recording: RecordedRun, tolerance: float) -> NodeFindings:
    return replay_node(recording, load_deployment(recording.deployment), "guard", tolerance)


def repair_all(recording: RecordedRun) -> dict[str, int]:
    """Repair the truncated bags of a run and its incidents. Return each one's message count."""
    incidents = recording.folder.glob(f"{INCIDENTS_DIR}/[!.]*/{BAG_PATTERN}/*.mcap")
    files = [*recording.files, *map(BagFile, sorted(incidents))]
    return {str(file.path): repair_bag(file) for file in files if not file.finished}
