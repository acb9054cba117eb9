"""Loads, checks and times a bundle inside a worker process: the slow part of a swap."""

import gc
import pickle
import time

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.providers import require_fp16_agreement
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.network import Network
from sim2real_ros.recording.archive import archive_swapped_bundle
from sim2real_ros.ros.inference.channel import Channel
from sim2real_ros.ros.inference.worker import LoadRequest, LoadResult
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.policy_loading import allowed_folder, check_at_rest, load_candidate
from sim2real_ros.runtime.swapping.standby import step_shadow
from sim2real_ros.safety.limits import SafetyLimits

# Timing a model ends after this many runs or this time, whichever comes first.
_MAX_TIMED_RUNS = 30
_MAX_TIMING_SECONDS = 1.0


def load(channel: Channel) -> LoadResult:
    """Receive a `LoadRequest`, and return its result for the caller to send.

    For a shadow policy this never returns: the shadow keeps running at the loader's low priority.
    """
    request: LoadRequest = channel.receive()
    loaded: LoadedDeployment = pickle.loads(request.deployment)
    try:
        result = _load_bundle(loaded, request)
    except InputError as error:
        result = LoadResult(refusal=str(error))
    except Exception as error:  # A plug-in's term may raise anything.
        refusal = f"{request.name}: cannot be loaded ({error!r}). Run 'sim2real check'."
        result = LoadResult(refusal=refusal)
    if result.policy:
        channel.model = result.policy.policy.network.session
    gc.freeze()
    if result.policy and request.shadow:
        channel.send(result)
        _run_shadow(channel, result.policy, loaded.limits)
    return result


def _load_bundle(loaded: LoadedDeployment, request: LoadRequest) -> LoadResult:
    name, run_folder = request.name, request.run_folder
    bundle = load_bundle(allowed_folder(loaded, name))
    if (bundle.folder, bundle.fingerprint) == request.already_loaded:
        return LoadResult()
    session = Network(bundle, engine=loaded.engine).session
    candidate = load_candidate(loaded, bundle.without_model(), session)
    candidate.name = name
    if loaded.engine.fp16:
        require_fp16_agreement(LoadedPolicy(bundle, candidate.model).network, session)
    network = candidate.policy.network
    runs_before = network.runs
    check_at_rest(candidate)
    seconds = _fastest_run(network) * (network.runs - runs_before)
    # A replay loads the policy without this check, and must count the same runs.
    network.runs = runs_before
    try:
        if run_folder:
            archive_swapped_bundle(run_folder, bundle)
    except OSError as error:
        warning = f"{name} was not copied to {run_folder}, so it will not replay: {error}"
        return LoadResult(candidate, seconds, warning)
    return LoadResult(candidate, seconds)


def _fastest_run(network: Network) -> float:
    """Return the shortest time (s) of an inference. Slower runs only measure the machine's load."""
    times = [network.time_run()]
    while len(times) < _MAX_TIMED_RUNS and sum(times) < _MAX_TIMING_SECONDS:
        times.append(network.time_run())
    return min(times)


def _run_shadow(channel: Channel, policy: DeployedPolicy, limits: SafetyLimits) -> None:
    while True:
        tick, live = channel.receive()
        began = time.monotonic()
        report = step_shadow(policy, limits, tick, live)
        channel.send(report and report | {"seconds": time.monotonic() - began})
