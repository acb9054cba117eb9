"""What `sim2real replay` does with a recording of ours."""

from concurrent.futures import ProcessPoolExecutor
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

# From this size the guard is worth a process of its own.
_LARGE_BYTES = 2e6
# A simulation starts this long (s) before the fault, and goes on this long after it.
_RUN_UP, _RUN_OUT = 5.0, 5.0


def load_replacement(
    recording: RecordedRun, deployment: Path | None, policy: Path | None
) -> LoadedDeployment:
    """The recorded set-up, with what the user has put in its place."""
    return load_deployment(
        deployment or recording.deployment, load_bundle(policy) if policy else None
    )


class ReplaySession:
    def __init__(self, recording: RecordedRun) -> None:
        self._recording, self._loaded = recording, load_deployment(recording.deployment)
        self._tolerance = TOLERANCE if recording.version_differences else 0.0

    def verify(self) -> dict[str, Any]:
        return self._verdict()[0]

    def compare_with(self, other: LoadedDeployment, table: IO[str] | None) -> dict[str, Any]:
        differences = compare_open_loop(
            self._recording, self._loaded, other, self._tolerance, table
        )
        same = self.verify()
        # Where the recording itself does not replay, that matters more.
        return same | differences if same["identical"] else differences | same

    def resimulate(
        self, other: LoadedDeployment, site: Path | None, start: float | None
    ) -> dict[str, Any]:
        # Imported here, so that a plain replay needs no simulator.
        from sim2real_ros.sim.site import load_site
        from sim2real_ros.tools.replay.resim import resimulate

        conditions = load_site(site, other.model.joints) if site else None
        result, began = self._verdict()
        fault = result["fault"]
        end = fault["time_s"] + _RUN_OUT if fault else result["seconds"]
        missed = not fault and self._recording.manifest.incident == ATTEMPT_INCIDENT
        end += _RUN_OUT * missed
        if start is None:
            start = _usual_start(result, missed)
        times = (began + round(seconds * 1e9) for seconds in (start, end))
        outcome = resimulate(self._recording, self._loaded, other, conditions, *times)
        outcome["from_s"] = round((outcome.pop("from") - began) / 1e9, 3)
        same_fault = bool(fault) and outcome["fault"] == fault["reason"]
        outcome["recurs"] = same_fault or (missed and outcome["successes"] < outcome["attempts"])
        return result | {"resim": outcome}

    def _verdict(self) -> tuple[dict[str, Any], int]:
        recording, tolerance = self._recording, self._tolerance
        if sum(file.path.stat().st_size for file in recording.files) < _LARGE_BYTES:
            policy, guard = (
                replay_node(recording, self._loaded, n, tolerance) for n in ("policy", "guard")
            )
        else:
            with ProcessPoolExecutor(1, get_context("fork")) as pool:
                working = pool.submit(_examine_guard, recording, tolerance)
                policy = replay_node(recording, self._loaded, "policy", tolerance)
                guard = working.result()
        manifest = recording.manifest
        return summarise_findings(recording, policy, guard) | {
            "run": str(recording.folder),
            "unit": manifest.unit,
            "site": manifest.site,
            "tolerance": tolerance,
        }, policy.began


def _usual_start(result: dict[str, Any], missed: bool) -> float:
    """Not before the enable that led to the failure: an earlier episode is another robot."""
    fault = result["fault"]
    if not (fault or missed):
        return 0.0
    failed_at = fault["time_s"] if fault else result["seconds"]
    starts = [each["time_s"] for each in result["timeline"] if each["event"] == "starting"]
    earliest = failed_at - _RUN_UP if fault else 0.0
    return max([earliest, 0.0, *(each for each in starts if each < failed_at)])


def _examine_guard(recording: RecordedRun, tolerance: float) -> NodeFindings:
    return replay_node(recording, load_deployment(recording.deployment), "guard", tolerance)


def repair_all(recording: RecordedRun) -> dict[str, int]:
    """Its incidents' bags too. Gives the count of messages of each that needed it."""
    incidents = recording.folder.glob(f"{INCIDENTS_DIR}/*/{BAG_PATTERN}/*.mcap")
    files = [*recording.files, *map(BagFile, sorted(incidents))]
    return {str(file.path): repair_bag(file) for file in files if not file.finished}
