"""The checks of each sensor's messages, and the record of their arrival times."""

from dataclasses import replace

import numpy as np
import pytest
from gantry import (
    LEVEL,
    PERIOD,
    SILENCE,
    STEP,
    ZERO,
    X,
    Y,
    Z,
    fault_fields,
    leaning,
    limits,
    model,
    per_joint,
    sample,
)

from sim2real_ros.robot.description import Mount
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Imu, Odometry, Wrench
from sim2real_ros.safety.joint_monitor import JointMonitor
from sim2real_ros.safety.monitor import ArrivalTimes
from sim2real_ros.safety.sensor_monitors import (
    FrozenSensorDetector,
    ImuMonitor,
    OdometryMonitor,
    WrenchMonitor,
)

# One more message than fits into the silence, and how long that takes.
REPEATS, TOO_LONG = 13, SILENCE + STEP


def monitor_after(samples, **changes):
    monitor = JointMonitor(limits(**changes))
    for number, joints in enumerate(samples):
        monitor.update(joints, 8 + number * STEP)
    return monitor


def last_fault(check, readings):
    return fault_fields(
        [check(reading, 8 + number * STEP) for number, reading in enumerate(readings)][-1]
    )


def noise(size=1e-3, count=60):
    return list(size * np.random.default_rng(0).normal(size=(count, 3)))


def stuck(readings, times=REPEATS):
    return readings + readings[-1:] * times


@pytest.mark.parametrize("field", ["position", "velocity", "effort"])
@pytest.mark.parametrize("broken", [per_joint([0, np.nan, 0]), per_joint(np.inf), np.zeros(2)])
def test_a_broken_joint_state_is_a_fault_and_is_not_kept(field, broken):
    good = sample(0.5, effort=1)
    monitor = monitor_after([good, replace(good, **{field: broken})])
    assert fault_fields(monitor.fault) == ("non_finite_joint_state", None, None, None)
    assert monitor.last is good


def test_a_new_joint_monitor_has_no_sample_and_no_fault():
    monitor = monitor_after([])
    assert (monitor.last, monitor.fault, monitor.repeating) == (None, None, False)
    assert monitor_after([sample(0.9, 1)]).fault is None
    assert monitor.pause == 0
    monitor.update(sample(), 0)
    assert monitor.fault is None


def test_overspeed():
    assert monitor_after([sample(velocity=4)]).fault is None
    assert fault_fields(monitor_after([sample(velocity=-4.5 * Y)]).fault) == (
        "overspeed",
        4.5,
        4,
        "y",
    )


@pytest.mark.parametrize(
    ("before", "after", "speed"), [(-Y, ZERO, 1), (Y, -3 * Y, 3), (X, X, 0), (ZERO, ZERO, 2)]
)
def test_a_jump_is_what_the_reported_speed_or_else_the_limit_cannot_explain(before, after, speed):
    allowed = 0.125 + speed * TOO_LONG
    assert monitor_after([sample(0.5, before), sample(0.5 - allowed * Y, after)]).fault is None
    fault = monitor_after([sample(0.5, before), sample(0.5 - Y, after)]).fault
    assert fault_fields(fault) == ("jumping_joint_state", 1, allowed, "y")


def test_a_jump_is_named_before_the_speed_that_a_driver_derives_from_it():
    assert monitor_after([sample(), sample(Y, 5 * Y)]).fault.reason.name == "jumping_joint_state"


def test_joints_that_report_a_speed_and_stay_put_are_frozen():
    moving = [sample(velocity=0.06 * Y)]
    assert monitor_after(stuck(moving, REPEATS - 1)).fault is None
    monitor = monitor_after(stuck(moving))
    assert fault_fields(monitor.fault) == ("frozen_joint_state", TOO_LONG, SILENCE, None)
    assert monitor.repeating


def test_one_frozen_joint_is_named():
    def run(position, velocity):
        steps = range(REPEATS + 1)
        return monitor_after(
            [sample([i / 999, position(i), 0], [0, velocity(i), 0]) for i in steps]
        ).fault

    fault = run(lambda _: 0, lambda _: -0.21)
    assert fault_fields(fault) == ("frozen_joint_state", TOO_LONG, SILENCE, "y")
    assert run(lambda _: 0, lambda _: 0.2) is None
    assert run(lambda i: i / 999, lambda _: 1) is run(lambda _: 0, lambda i: 1 + i / 999) is None


def test_a_message_that_is_sent_again_and_again_is_frozen():
    def run(stamps):
        return fault_fields(monitor_after([sample(stamp=stamp) for stamp in stamps]).fault)

    assert run([1, 2, *[3] * 13]) is run([1, *[2] * 99]) is None
    assert run([1, 2, *[3] * 14]) == ("frozen_joint_state", 15 * STEP, SILENCE, None)
    coarse = [1, *[2] * 16]
    assert run([*coarse, *[3] * 49]) is None
    assert run([*coarse, *[3] * 50])


def test_with_no_reported_speed_the_positions_show_overspeed():
    def run(still, moving, speed=-8):
        path = [0] * still + [speed * STEP * number for number in range(1, moving + 1)]
        return fault_fields(monitor_after([sample(0.5 + value * Y) for value in path]).fault)

    assert run(1, 16) is run(1, 400, speed=4) is None
    assert run(1, 20) == ("overspeed", 4.5, 4, "y")
    assert (run(98, 16), run(98, 20)) == (None, run(1, 20))
    assert run(97, 21) == run(1, 20)


def test_noisy_joints_that_stand_quite_still_are_frozen():
    assert monitor_after(stuck([sample(value, value) for value in noise()])).fault


def test_a_quiet_robot_at_rest_is_not_frozen():
    healthy = {
        "no stamps and no noise": [sample(0.5)] * 99,
        "fresh stamps": [sample(0.5, stamp=number) for number in range(99)],
        "a coarse speed with no zero": [sample(0.5, 0.05)] * 99,
        "zero speed at rest": stuck([*(sample(value, value) for value in noise()), sample()]),
        "only the effort changes": [sample(0.5, 0.1, value) for value in noise()],
    }
    assert [name for name, samples in healthy.items() if monitor_after(samples).fault] == []
    assert monitor_after([sample(velocity=Z)] * 99, grips=(False, False, True)).fault is None


def frozen_seconds(readings):
    detector = FrozenSensorDetector(3, silence=9)
    for number, values in enumerate(stuck(readings, 2)):
        detector.update(values, number)
    return detector.frozen_for(len(readings) + 1, must_change=False, may_rest=False)


def test_only_lasting_noise_makes_a_repeat_suspect():
    def dither(count, axes=1.0, size=1e-5):
        return [per_joint(axes) * size * (1 + number % 2) + 1 for number in range(count)]

    assert frozen_seconds(dither(9)) == frozen_seconds(dither(50, X)) == 2
    assert frozen_seconds(dither(8)) == frozen_seconds(dither(40, X)) == 0
    assert frozen_seconds(dither(50, size=1e-7)) == 0
    assert frozen_seconds([per_joint(number**2) for number in range(50)]) == 0
    assert frozen_seconds([*stuck(dither(50), 3), per_joint(5)]) == 0
    assert frozen_seconds([*stuck(dither(50), 2), per_joint(5)]) == 2
    assert frozen_seconds([*stuck(dither(50), 3), *dither(8)]) == 2


@pytest.mark.parametrize("broken", [per_joint([0, np.nan, 0]), per_joint(np.inf), np.zeros(2)])
def test_a_broken_reading_of_any_sensor_is_a_fault(broken):
    wrench, imu = WrenchMonitor(limits(), model()), ImuMonitor(limits(), model())
    assert wrench.check(Wrench(ZERO, ZERO), 8) is None
    for reading in (Wrench(broken, ZERO), Wrench(ZERO, broken)):
        assert wrench.check(reading, 8).reason.name == "non_finite_wrench"
    for reading in (Imu(LEVEL, broken), Imu(X, ZERO), Imu(2 * LEVEL, ZERO)):
        assert imu.check(reading, None, 8).reason.name == "invalid_imu"
    odometry = OdometryMonitor(limits()).check(Odometry(broken, ""), 8)
    assert odometry.reason.name == "non_finite_odometry"


def test_the_wrist_sensor():
    def run(readings, **changes):
        return last_fault(WrenchMonitor(limits(**changes), model()).check, readings)

    pressed = [Wrench(per_joint([3, 0, -4]), per_joint(99))]
    assert run(pressed, force=5) is run(pressed * 99) is None
    assert run(pressed, force=4.5) == ("contact_force", 5, 4.5, None)
    noisy = [Wrench(value, value) for value in noise()]
    assert run(stuck(noisy)) == ("frozen_wrench", TOO_LONG, SILENCE, None)
    assert run(stuck([*noisy, Wrench(ZERO, ZERO)])) is None


def imu_fault(readings, joints=None, **changes):
    monitor = ImuMonitor(limits(**changes), model())
    return last_fault(lambda imu, now: monitor.check(imu, joints, now), readings)


def test_an_imu_may_turn_as_far_as_its_gyro_explains():
    assert imu_fault([leaning(0.5), leaning(0.79)]) is imu_fault([leaning(2)]) is None
    assert imu_fault([leaning(0.5), leaning(0.81)]) == (
        "jumping_imu",
        pytest.approx(0.31),
        0.3,
        None,
    )
    for rates in ((2, 0), (0, -2)):
        fault = imu_fault([leaning(0, rates[0]), leaning(3, rates[1])])
        assert fault == ("jumping_imu", pytest.approx(3), pytest.approx(0.3 + 2 * TOO_LONG), None)


def test_an_imu_that_repeats_itself_is_frozen_if_it_turns_or_was_noisy():
    assert imu_fault(stuck([leaning(0, 0.06)])) == ("frozen_imu", TOO_LONG, SILENCE, None)
    assert imu_fault([leaning(0, 0.05)] * 99) is None
    noisy = [Imu(np.r_[value, 1], value) for value in noise()]
    assert imu_fault(stuck(noisy))
    assert imu_fault(stuck([*noisy, leaning(0)])) is None


def test_only_a_floating_base_can_tilt():
    assert imu_fault([leaning(-1.1)], sample(), floating=True) == (
        "tilt",
        pytest.approx(1.1),
        1,
        None,
    )
    assert imu_fault([leaning(0.99)], sample(), floating=True) is None
    assert imu_fault([leaning(2)], sample()) is imu_fault([leaning(2)], floating=True) is None


def test_a_force_sensor_needs_no_torques():
    def run(readings):
        return last_fault(WrenchMonitor(limits(force=4.5), model()).check, readings)

    absent = per_joint(np.nan)
    assert run([Wrench(X, absent)]) is None
    assert run([Wrench(5 * X, absent)]) == ("contact_force", 5, 4.5, None)
    assert run(stuck([Wrench(value, absent) for value in noise()]))[0] == "frozen_wrench"
    # Their loss stops the robot once, and does not keep it from a reset.
    assert run([Wrench(X, ZERO), Wrench(X, absent)])[0] == "non_finite_wrench"
    assert run([Wrench(X, ZERO), Wrench(X, absent), Wrench(X, absent)]) is None


def test_a_frame_that_the_model_lacks_is_named():
    wrench = WrenchMonitor(limits(), model()).check(Wrench(X, ZERO, "ft\n"), 8)
    assert fault_fields(wrench) == ("unknown_wrench_frame", None, None, "ft\\n")
    imu = replace(leaning(0), frame="camera_imu")
    assert imu_fault([imu]) == ("unknown_imu_frame", None, None, "camera_imu")
    assert imu_fault([replace(imu, frame="imu_link")]) is None


def test_the_guard_turns_the_readings_by_their_frames():
    robot = RobotModel(model().file, model().joints, frames={"rolled": Mount(rpy=(1.5, 0, 0))})
    wrist = WrenchMonitor(limits(), robot)
    assert wrist.in_tool_axes(Y, None) is Y
    assert wrist.check(Wrench(Y, ZERO, "rolled"), 8) is None
    assert wrist.in_tool_axes(Y, sample()) == pytest.approx([0, np.cos(1.5), np.sin(1.5)])
    assert wrist.in_tool_axes(None, sample()) is wrist.in_tool_axes(Y, None) is None
    for angle, fault in ((1.5, None), (0, ("tilt", pytest.approx(1.5), 1, None))):
        imu = ImuMonitor(limits(floating=True), robot)
        reading = replace(leaning(angle), frame="rolled")
        assert fault_fields(imu.check(reading, sample(), 8)) == fault


def turning(rate, count, gyro=0.0):
    return [leaning(rate * STEP * number, gyro) for number in range(count)]


def test_an_imu_with_no_gyro_is_found():
    missing = ("missing_gyro", None, None, None)
    assert imu_fault([replace(leaning(0), has_gyro=False)]) == missing
    assert imu_fault(turning(1, 7)) is imu_fault(turning(1, 99, gyro=1)) is None
    assert imu_fault(turning(1, 8)) == imu_fault(turning(-0.11, 256)) == missing
    assert imu_fault(turning(6, 3)) == missing
    # It stays a fault at rest, until the gyro shows a rate.
    assert imu_fault(stuck(turning(1, 8), 256)) == missing
    assert imu_fault([*turning(1, 8), leaning(0.06, 0.01), leaning(0.07)]) is None


def test_a_gyro_that_reads_zero_at_rest_is_sound():
    drifting, corrected = turning(0.095, 512), [leaning(0), *[leaning(0.25)] * 9]
    noisy = [leaning(value[0]) for value in noise(0.007, 512)]
    assert imu_fault(drifting) is imu_fault(corrected) is imu_fault(noisy) is None


def test_an_imu_with_no_orientation_is_found():
    def fixed(rate, count):
        return [leaning(0, rate + number % 2 / 1000) for number in range(count)]

    missing = ("missing_orientation", None, None, None)
    assert imu_fault(fixed(2, 26)) is imu_fault(fixed(0.095, 512)) is None
    assert imu_fault(fixed(2, 28)) == imu_fault(fixed(-0.11, 256)) == missing
    assert imu_fault([*fixed(2, 28), leaning(0.01, 2)]) is None
    assert imu_fault([Imu(LEVEL, (2 + n % 2) * Z) for n in range(99)]) is None
    up = np.sin(0.7) * Y + np.cos(0.7) * Z
    assert imu_fault([replace(leaning(0.7), gyro=(2 + n % 2) * up) for n in range(40)]) is None
    # A filter may run more slowly than the gyro, and messages may pause.
    assert imu_fault([leaning(n // 16 / 8, 1 + n % 2 / 1000) for n in range(96)]) is None
    monitor = ImuMonitor(limits(), model())
    assert [monitor.check(leaning(0, rate), None, rate) for rate in (1, 2)] == [None, None]


def test_odometry():
    def run(velocities, **changes):
        return last_fault(
            OdometryMonitor(limits(**changes)).check, [Odometry(v, "") for v in velocities]
        )

    assert run([9 * X]) is run([X, 6 * X]) is run([X] * 99) is None
    assert run([X, -5 * X]) == ("jumping_odometry", 6, 5, None)
    assert run(stuck(noise(), 33)) == ("frozen_odometry", 0.25 + STEP, 0.25, None)
    assert run(stuck(noise(), 33), silence=0.5) is run(stuck([*noise(), ZERO], 99)) is None


def test_ages_count_from_the_newest_arrival():
    arrivals = ArrivalTimes(["imu", "setpoint"])
    for source, at in (("imu", 1), ("imu", 3), ("imu", 2), ("unused", 9)):
        arrivals.record(source, at)
    assert arrivals.ages(4) == {"imu": 1, "setpoint": np.inf}


def test_an_interval_is_the_median_of_the_latest():
    arrivals = ArrivalTimes(["imu"])
    assert arrivals.median_interval("imu") == arrivals.median_interval("unused") == 0
    for at in [*range(0, 400, 4), 1000, *np.arange(2000, 2010, 0.5)]:
        arrivals.record("imu", at)
    assert arrivals.median_interval("imu") == 0.5
    for _ in range(32):
        arrivals.record("imu", 2010)
    assert arrivals.median_interval("imu") == 0


def test_a_stamp_identifies_the_newest_joint_state_that_is_not_after_it():
    arrivals = ArrivalTimes([])
    for stamp in range(10, 30000, 10):
        arrivals.record_stamp(stamp, stamp / 5120)
    assert [arrivals.arrival_of_stamp(stamp) for stamp in (19750, 19759)] == [19750 / 5120] * 2
    assert arrivals.arrival_of_stamp(10**9) == 29990 / 5120
    assert arrivals.arrival_of_stamp(None) == arrivals.arrival_of_stamp(19749) == -np.inf


def test_a_sensor_is_frozen_even_if_one_of_its_values_is_always_zero():
    planar = [value * [1, 1, 0] for value in noise(count=200)]
    assert monitor_after(stuck([sample(value, value, value) for value in planar])).fault
    assert last_fault(
        WrenchMonitor(limits(), model()).check, stuck([Wrench(value, value) for value in planar])
    )
    assert last_fault(OdometryMonitor(limits()).check, stuck([Odometry(v, "") for v in planar], 33))


def test_a_slow_noisy_sensor_that_never_repeats_counts_as_noisy():
    detector = FrozenSensorDetector(3, silence=1)
    for number, values in enumerate(stuck(noise(), 2)):
        detector.update(values, number)
    assert detector.frozen_for(61, must_change=False, may_rest=False) == 2


@pytest.mark.parametrize(
    ("floating", "speed", "explained"),
    [(False, 0.5, 2 * (STEP + PERIOD)), (False, 1, TOO_LONG), (True, 0.5, 0.5 * TOO_LONG)],
)
def test_an_enabled_arm_may_make_a_command_s_step_between_two_readings(floating, speed, explained):
    monitor = monitor_after([sample(0, speed)], floating=floating)
    monitor.commanded = True
    monitor.update(sample(Y, speed), 8 + STEP)
    assert fault_fields(monitor.fault) == ("jumping_joint_state", 1, 0.125 + explained, "y")


def test_a_jump_is_not_taken_for_a_speed_afterwards():
    assert monitor_after([sample(-0.9), sample(0.9), sample(0.9)]).fault is None


def test_the_time_for_which_even_a_noiseless_joint_state_has_repeated_is_known():
    monitor = monitor_after([sample(), *[sample(X / 8)] * 3])
    assert (monitor.repeated_for(9), monitor.pause) == (1 - STEP, STEP)
