"""A policy that is loaded in a worker process steps just like one that is loaded in this one."""

import pickle
import time
from contextlib import closing

import numpy as np
import pytest
from policies import HOME
from recordings import swaying_arm
from swaps.variants import variant

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.ros.inference.pool import worker_of
from sim2real_ros.ros.inference.worker import ForkServer, InferenceWorker, LoadRequest
from sim2real_ros.runtime.policy_loading import load_candidate

LOAD_TIMEOUT_SECONDS = 120


def test_a_workers_model_gives_the_same_targets_and_times_out_once_it_has_ended(tmp_path):
    loaded = load_deployment(swaying_arm(tmp_path))
    folder = variant(tmp_path / "bundle", "copy")
    request = LoadRequest(pickle.dumps(loaded), str(folder), False, None, None)
    observation = RobotObservation(JointSample(0, HOME + 0.05, np.zeros(6)))
    local = load_candidate(loaded, load_bundle(folder))
    with closing(ForkServer()) as server, closing(InferenceWorker(request, server)) as worker:
        deadline = time.monotonic() + LOAD_TIMEOUT_SECONDS
        while not worker.has_response:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        remote = worker.receive().policy
        assert worker_of(remote) is worker
        worker.timeout = LOAD_TIMEOUT_SECONDS
        for _ in range(3):
            expected = local.step(observation).targets.position
            np.testing.assert_array_equal(remote.step(observation).targets.position, expected)
    with pytest.raises(InferenceTimeoutError):
        remote.step(observation)
    assert worker.failure == "its process has ended"
