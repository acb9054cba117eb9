import numpy as np
import pytest
from helpers import site

from sim2real_ros.control.cadence import Cadence
from sim2real_ros.control.setup import load_setup
from sim2real_ros.latency.pairing import JointHistory
from sim2real_ros.latency.predictor import Predictor
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.sim.cell import Cell, Purpose
from sim2real_ros.sim.evaluation import evaluate


def track(setup, conditions, swing):
    """Measured and predicted positions at each tick, with 100 ms of round trip (two ticks)."""
    cell = Cell(setup, conditions, Purpose.EVALUATION.seed(0), with_camera=False)
    predictor = Predictor(setup.model, setup.bundle.servo, 0.1)
    measured, predicted, samples = [], [], 0
    while cell.time < 2:
        for sample in cell.step():
            samples += isinstance(sample, JointSample)
            if isinstance(sample, JointSample) and samples % 5 == 2:
                measured.append(sample.position)
                predicted.append(predictor.predict(sample, cell.time).position)
                command = setup.bundle.servo.home - swing * (1 - np.cos(6 * cell.time))
                cell.command(setup.bundle.servo.command(JointTargets(None, command)))
                predictor.note_command(command, cell.time)
    return np.array(measured), np.array(predicted)


def test_the_prediction_is_what_is_measured_a_round_trip_later(setup):
    measured, predicted = track(setup, site(delay={"command": 0.07, "state": 0.03}), swing=0.03)
    error = np.abs(predicted[:-2] - measured[2:]).max()
    assert error < 0.1 * np.abs(measured[:-2] - measured[2:]).max()


def test_an_unknown_payload_leaves_no_offset(setup):
    measured, predicted = track(setup, site(delay={"command": 0.1}, payload=2), swing=0)
    assert np.abs(measured[-1] - setup.bundle.servo.home).max() > 0.005
    np.testing.assert_allclose(predicted[-1], measured[-1], atol=1e-4)


def test_stating_a_long_delay_restores_the_insertion(deployment):
    late = site(delay={"command": 0.1, "state": 0.05})
    results = {
        delay: evaluate(load_setup(deployment(latency={"delay": delay})), late, 6, 0, search=False)
        for delay in ("auto", 0.15)
    }
    assert (results["auto"]["delay_s"], results[0.15]["delay_s"]) == (0, 0.15)
    assert results[0.15]["successes"] == 6
    assert results[0.15]["mean_cycle_s"] < 0.8 * (results["auto"]["mean_cycle_s"] or np.inf)


@pytest.mark.parametrize(
    ("stated", "stamp", "expected"),
    [(None, 45_500_000 * 10, 45.5), (0.05, 0, 45), (None, 10**15, 50), (None, 0, 50)],
    ids=["by stamp", "by stated delay", "another clock", "no stamp"],
)
def test_an_image_is_paired_with_the_joints_of_its_moment(stated, stamp, expected):
    history = JointHistory(stated)
    for index in range(1, 51):
        sample = JointSample(index * 10_000_000, np.array([float(index)]), np.zeros(1))
        history.add(sample, 7 + index / 100)
    assert history.moment(stamp, arrival=7.5)[1] == pytest.approx([expected])


@pytest.mark.parametrize("rate", [50, 62.5, 100, 125, 500])
def test_ticks_keep_their_rate_on_jittery_joint_states(rate):
    arrivals = np.arange(0, 20, 1 / rate)
    arrivals += np.random.default_rng(0).uniform(0, min(0.004, 1 / rate), len(arrivals))
    gaps = np.diff(list(filter(Cadence(0.02).is_due, arrivals)))[50:]
    assert gaps.mean() == pytest.approx(0.02, rel=0.005)
    if rate % 50 == 0:
        assert gaps.max() < 0.025
