"""The operations of `sim2real replay` on a run folder or an incident."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import IO, Any

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.bag_reader import BagFile, repair_bag
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.run_folder import ATTEMPT_INCIDENT, BAG_PATTERN, INCIDENTS_DIR
from sim2real_ros.tools.replay.comparison import TOLERANCE
from sim2real_ros.tools.replay.findings import NodeFindings, replay_node, summarise_findings
from sim2real_ros.tools.replay.replacement import compare_open_loop
from sim2real_ros.tools.replay.replayer import refuse_unfit_journal

# From this size of recording, the guard is replayed in a second process.
_PARALLEL_BYTES = 2e6
# A simulation covers this long before a failure, and this long after it.
_SIMULATED_SECONDS = 5.0


def load_replacement(
    recording: RecordedRun, deployment: Path | None, policy: Path | None
) -> LoadedDeployment:
    """Load the recorded deployment, or the user's, with the user's policy if one is given."""
    bundle = load_bundle(policy) if policy else None
    return load_deployment(deployment or recording.deployment, bundle)


class ReplaySession:
    """Replays one recording. Each method returns the JSON object of `sim2real replay`.

    Outputs must match bit for bit, or within TOLERANCE if the libraries or the processor differ.
    """

    def __init__(self, recording: RecordedRun) -> None:
        self._recording = recording
        self._loaded = load_deployment(recording.deployment)
        self._tolerance = TOLERANCE if recording.version_differences else 0.0

    def verify(self) -> dict[str, Any]:
        """Recompute the policy's and the guard's outputs, and compare them with the journals."""
        return self._replay_nodes()[0]

    def compare_with(self, other: LoadedDeployment, table: IO[str] | None) -> dict[str, Any]:
        """Run another policy on the recorded inputs, and write its targets to `table` as CSV."""
        compared = compare_open_loop(self._recording, self._loaded, other, self._tolerance, table)
        verified = self.verify()
        # If the recording itself does not replay, that is the divergence to report.
        return verified | compared if verified["identical"] else compared | verified

    def resimulate(
        self, other: LoadedDeployment, site: Path | None, start: float | None
    ) -> dict[str, Any]:
        """Simulate from the recorded state at `start` (s), by default shortly before a failure."""
        # Imported here, so that a plain replay needs no simulator.
        from sim2real_ros.sim.site import load_site
        from sim2real_ros.tools.replay.resim import resimulate

        conditions = load_site(site, other.model.joints) if site else None
        result, began = self._replay_nodes()
        fault = result["fault"]
        failed_attempt = not fault and self._recording.manifest.incident == ATTEMPT_INCIDENT
        end = fault["time_s"] if fault else result["seconds"]
        if start is None:
            start = _start_before(result, end) if fault or failed_attempt else 0.0
        end += _SIMULATED_SECONDS if fault or failed_attempt else 0.0
        times = (began + round(seconds * 1e9) for seconds in (start, end))
        # If the journal replays, an exception is a bug, which `gate` must not skip as bad input.
        with nullcontext() if result["identical"] else refuse_unfit_journal():
            outcome = resimulate(self._recording, self._loaded, other, conditions, *times)
        outcome["from_s"] = round((outcome.pop("from") - began) / 1e9, 3)
        same_fault = bool(fault) and outcome["fault"] == fault["reason"]
        fails_again = failed_attempt and outcome["successes"] < outcome["attempts"]
        return result | {"resim": outcome | {"recurs": same_fault or fails_again}}

    def _replay_nodes(self) -> tuple[dict[str, Any], int]:
        """Return the result of a plain replay, and the time at which the recording begins (ns)."""
        recording, tolerance = self._recording, self._tolerance
        if sum(file.path.stat().st_size for file in recording.files) < _PARALLEL_BYTES:
            policy = replay_node(recording, self._loaded, "policy", tolerance)
            guard = replay_node(recording, self._loaded, "guard", tolerance)
        else:
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                future = pool.submit(_replay_guard, recording, tolerance)
                policy = replay_node(recording, self._loaded, "policy", tolerance)
                guard = future.result()
        return summarise_findings(recording, policy, guard) | {
            "run": str(recording.folder),
            "unit": recording.manifest.unit,
            "site": recording.manifest.site,
            "tolerance": tolerance,
        }, policy.began


def _start_before(result: dict[str, Any], failed_at: float) -> float:
    """Choose when to start a simulation (s): never before the enable that led to the failure."""
    enables = [entry["time_s"] for entry in result["timeline"] if entry["event"] == "starting"]
    earliest = failed_at - _SIMULATED_SECONDS if result["fault"] else 0.0
    return max([earliest, 0.0, *(time for time in enables if time < failed_at)])


def _replay_guard(recording: RecordedRun, tolerance: float) -> NodeFindings:
    return replay_node(recording, load_deployment(recording.deployment), "guard", tolerance)


def repair_all(recording: RecordedRun) -> dict[str, int]:
    """Repair the truncated bags of a run and its incidents. Return each one's message count."""
    incidents = recording.folder.glob(f"{INCIDENTS_DIR}/*/{BAG_PATTERN}/*.mcap")
    files = [*recording.files, *map(BagFile, sorted(incidents))]
    return {str(file.path): repair_bag(file) for file in files if not file.finished}
