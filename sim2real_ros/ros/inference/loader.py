"""The slow part of a swap, which only a host does."""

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
from sim2real_ros.runtime.swapping.comparison import step_shadow

# A model is timed by the quickest of this many runs, or of those that fit in this time (s).
_RUNS, _TIMING_SECONDS = 30, 1.0


def load(channel: Channel) -> LoadResult:
    """Gives the answer to the order. A shadow is answered and served here, at this priority."""
    order: LoadRequest = channel.receive()
    loaded: LoadedDeployment = pickle.loads(order.loaded)
    try:
        result = _load(loaded, order)
    except InputError as error:
        result = LoadResult(refusal=str(error))
    except Exception as error:  # A plug-in's term may raise anything.
        result = LoadResult(
            refusal=f"{order.name}: cannot be loaded ({error!r}). Run 'sim2real check'."
        )
    if result.policy:
        channel.stand_in = result.policy.pilot.policy.network.session
    gc.freeze()
    if result.policy and order.shadow:
        channel.send(result)
        _serve_shadow(channel, result.policy, loaded)
    return result


def _load(loaded: LoadedDeployment, order: LoadRequest) -> LoadResult:
    bundle = load_bundle(allowed_folder(loaded, order.name))
    if (bundle.folder, bundle.fingerprint) == order.known:
        return LoadResult()
    session = Network(bundle, engine=loaded.engine).session
    seat = load_candidate(loaded, bundle.without_model(), session)
    if loaded.engine.fp16:
        require_fp16_agreement(LoadedPolicy(bundle, seat.model).network, session)
    seat.name, network = order.name, seat.pilot.policy.network
    runs = network.runs
    check_at_rest(seat)
    seconds, warning = _quickest(network) * (network.runs - runs), None
    # As fresh as a replay will make it.
    network.runs = runs
    try:
        if order.run:
            archive_swapped_bundle(order.run, bundle)
    except OSError as error:
        warning = f"{order.name} was not copied to {order.run}, so it will not replay: {error}"
    return LoadResult(seat, seconds, warning)


def _quickest(network: Network) -> float:
    """The other runs measure the machine's load, which this thread gives way to."""
    times = [network.time_run()]
    while len(times) < _RUNS and sum(times) < _TIMING_SECONDS:
        times.append(network.time_run())
    return min(times)


def _serve_shadow(channel: Channel, seat: DeployedPolicy, loaded: LoadedDeployment) -> None:
    while True:
        question = channel.receive()
        began = time.monotonic()
        report = step_shadow(seat, loaded.limits, *question)
        channel.send(report and report | {"seconds": time.monotonic() - began})
