"""Draws a scenario from a seed: a robot, its settings, its driver's habits and a script."""

import random
from functools import partial

from scenarios.robots import ROBOTS
from scenarios.scenario import Scenario

_FOREVER = 60.0  # s
_START = (("wait", 0.2), ("enable",), ("wait_until_active",))
_RESTART = (("reset",), ("enable",), ("wait_until_active",), ("wait", 0.3))
# A few combinations for each kind, since each costs a run of the loader.
_ARM_SETTINGS = (
    ("narrow_range",),
    ("workspace",),
    ("low_speed",),
    ("rail", "stated_rail", "workspace"),
    ("calibrated", "narrow_range"),
)
_POSITION_ARM_SETTINGS = (
    ("acceleration",),
    ("force",),
    ("force", "wrench"),
    ("wrench",),
    ("interpolate",),
)
# At most one habit of each group is drawn, with the group's chance.
_HABIT_GROUPS = (
    (0.6, ("noise", "coarse")),
    (0.3, ("zero_velocities", "no_velocities")),
    (0.3, ("no_efforts", "amperes")),
    (0.4, ("wrapped", "other_turn")),
    (0.3, ("other_order", "two_publishers")),
    (0.4, ("slow", "lossy", "republished")),
    (0.4, ("zero_stamps", "other_clock", "clock_step")),
    (0.25, ("late",)),
    (0.3, ("jitter", "bursts")),
    (0.15, ("mirror",)),
    (0.15, ("trajectory",)),
    (0.2, ("times_out",)),
    (0.3, ("unmanaged",)),
    (0.5, ("latched_estop",)),
    (0.3, ("three_axis_force",)),
    (0.6, ("wrench_in_base", "flipped_wrench")),
    (0.2, ("flipped_imu",)),
    (0.03, ("no_gyro",)),
    (0.015, ("fast",)),
    (0.1, ("measured_delay",)),
)


def draw(seed, healthy=False):
    """Return the scenario of a seed. In a `healthy` one, nothing goes wrong."""
    rng = random.Random(2 * seed + healthy)
    name = rng.choice([*ROBOTS, "arm", "impedance_arm"])
    robot = ROBOTS[name]
    settings = _draw_settings(rng, robot, healthy)
    drawn = [rng.choice(group) for chance, group in _HABIT_GROUPS if rng.random() < chance]
    if healthy and rng.random() < 0.5 and "measured_delay" not in drawn:
        drawn.append("measured_delay")
    habits = tuple(habit for habit in drawn if _fits(habit, robot, settings, healthy))
    motions = ["sway", "sway", "reach", "shuttle", "still"]
    motion = rng.choice(motions + ["dash"] * (robot.kind == "wheels" or not healthy))
    script = [("object", _FOREVER)] * (any(robot.column("grips")) and "mirror" not in habits)
    if healthy and {"force", "wrench"} & set(settings) and rng.random() < 0.5:
        motion = "creep"
        # In this time the force stays under 25 N.
        seconds = 0.35 if name == "quick_arm" else 0.7
        script += [*_START, ("wall", _FOREVER), ("wait", seconds), ("stop",), ("wait", 0.5)]
    elif healthy:
        # An effort policy that asks for a pose outside the workspace is rightly stopped.
        motion = "creep" if robot.mode == "effort" and "workspace" in settings else motion
        script += _healthy_script(rng, robot)
    else:
        episodes = [episode for episode, fits in _episodes(robot, settings, habits) if fits]
        episode = rng.choice(episodes)
        motion = "creep" if episode is _meets_wall else motion
        script += _hazardous_script(rng, robot, settings, episode)
    # With no noise, an effort joint's stuck reading is just that of a joint in contact.
    sticks = any(step[0] in ("stuck_encoder", "frozen_joint_states") for step in script)
    if robot.mode == "effort" and sticks:
        habits = ("noise", *(habit for habit in habits if habit not in ("noise", "coarse")))
    return Scenario(name, motion, settings, habits, tuple(script), healthy, seed)


def _draw_settings(rng, robot, healthy):
    choices = [("estop",), ("calibrated",)]
    if robot.kind == "arm":
        choices += _ARM_SETTINGS + _POSITION_ARM_SETTINGS * 2 * (robot.mode == "position")
        choices += [("rail", "workspace")] * (not healthy)
    elif robot.kind == "wheels":
        choices += [("acceleration",)]
    return () if rng.random() < 0.35 else rng.choice(choices)


def _fits(habit, robot, settings, healthy):
    """Return whether a robot's driver can have a habit, and a healthy one may."""
    estimates_force = "force" in settings and "wrench" not in settings
    rigid = robot.mode != "effort" and not robot.impedance
    return {
        "mirror": rigid and not {"force", "wrench"} & set(settings),
        "trajectory": rigid and robot.mode == "position",
        "wrapped": robot.kind in ("arm", "wheels"),
        "other_turn": robot.kind == "arm",
        "latched_estop": "estop" in settings,
        "three_axis_force": "wrench" in settings,
        "wrench_in_base": "wrench" in settings,
        "measured_delay": not robot.floating,
        "flipped_imu": robot.floating,
        # These leave out or misstate what the deployment needs, so a refusal is right.
        "flipped_wrench": "wrench" in settings and not healthy,
        "no_gyro": robot.floating and not healthy,
        "no_efforts": not (healthy and estimates_force),
        "amperes": not (healthy and estimates_force),
    }.get(habit, True)


def _seconds(rng, least, most):
    return round(rng.uniform(least, most), 2)


def _signed(rng, least, most):
    return rng.choice((-1, 1)) * round(rng.uniform(least, most), 2)


def _healthy_script(rng, robot):
    script = [*_START, ("wait", _seconds(rng, 1.0, 1.9)), (rng.choice(("stop", "halt")),)]
    # A walker first comes to a stand, and wheels with a stated acceleration brake for as long.
    script.append(("wait", 1.4 if robot.floating or robot.kind == "wheels" else 0.5))
    if rng.random() < 0.3:
        if robot.kind == "arm" and robot.mode != "effort" and rng.random() < 0.5:
            script += [("driver_down", 0.3), ("wait", 0.6)]
            script += [("reset",)]
        script += [("enable",), ("wait_until_active",), ("wait", _seconds(rng, 0.3, 1.0))]
    return script


def _hazardous_script(rng, robot, settings, episode):
    if "estop" in settings and rng.random() < 0.2:
        unheard = [("estop_pressed", 0.6), ("estop_publisher_dead", 0.6)]
        return [*unheard[: rng.choice((1, 2))], *_START, ("wait", 0.6), *_RESTART]
    # One hazard in six comes during the start.
    start = _START[:2] if rng.random() < 1 / 6 and episode is not _meets_wall else _START
    return [*start, ("wait", _seconds(rng, 0.02, 0.7)), *episode(rng, robot)]


def _episodes(robot, settings, habits):
    """Return each kind of hazard, and whether this robot can meet it. Some count twice."""
    has_pose = robot.kind != "wheels"
    return (
        *[(partial(_comes_back, habits), has_pose)] * 3,
        # Under a running policy, a controller that says nothing reads as a jam does.
        (_loses_controller, "unmanaged" not in habits),
        (_moved_while_held, robot.impedance),
        *[(_lasting_bad_feedback, True)] * 3,
        (_passing_bad_feedback, True),
        *[(_process_fails, True)] * 2,
        (_wild_policy, True),
        (_hasty_operator, True),
        (_jam, has_pose and "mirror" not in habits),
        *[(_push, "force" in settings)] * 8,
        *[(_meets_wall, "force" in settings or "wrench" in settings)] * 8,
        *[(_estop, "estop" in settings)] * 8,
        (_tips_over, robot.legged),
        (_sensor_falls_silent, robot.floating or "wrench" in settings),
    )


def _joint(rng, robot):
    return rng.randrange(len(robot.joints))


def _sometimes_restart(rng):
    return _RESTART * (rng.random() < 0.25)


def _comes_back(habits, rng, robot):
    """The robot is stopped in some way, is moved while its driver is away, and comes back."""
    cause = rng.choice(("stop", "halt", "killed_guard", "frozen_policy", None))
    away = rng.choice(("driver_down", "controller_inactive")) if cause else "driver_down"
    pause, seconds = rng.choice((0.25, 0.25, 0.6, 1.3)), _seconds(rng, 0.35, 0.9)
    unannounced = "unmanaged" in habits or cause == "killed_guard"
    if robot.legged and away == "controller_inactive" and unannounced:
        # A leg that is moved then reads as one under load does, unless it has settled and goes far.
        cause, pause, seconds = "halt" if cause == "stop" else cause, 1.4, 0.8
    stop = {"killed_guard": (cause, _FOREVER), "frozen_policy": (cause, 0.3)}.get(cause, (cause,))
    return [
        *[stop, ("wait", pause)] * bool(cause),
        (away, seconds),
        ("moved_by_hand", round(seconds - 0.1, 2), _joint(rng, robot), _signed(rng, 0.5, 1.0)),
        ("wait", round(seconds + 0.3, 2)),
        *_sometimes_restart(rng),
    ]


def _loses_controller(rng, robot):
    """The controller is deactivated under the running policy, and activated again."""
    seconds = _seconds(rng, 0.2, 1.2)
    return [("controller_inactive", seconds), ("wait", round(seconds + 0.4, 2))]


def _moved_while_held(rng, robot):
    push = ("moved_by_hand", 0.7, _joint(rng, robot), _signed(rng, 0.3, 0.5))
    # Any earlier, a push reads as the arm's swing past its final targets does.
    return [("halt",), ("wait", _seconds(rng, 0.5, 1.3)), push, ("wait", 1.0)]


def _lasting_bad_feedback(rng, robot):
    fault = rng.choice(
        [
            *[("stuck_encoder", _FOREVER, _joint(rng, robot))] * 3,
            *[("queueing", _FOREVER, 0, rng.choice((0.15, 0.3, 0.6, 1.0)))] * 3,
            ("frozen_joint_states", _FOREVER),
            ("slipped_encoder", _FOREVER, _joint(rng, robot), _signed(rng, 0.3, 1.5)),
        ]
    )
    stop = [(rng.choice(("stop", "halt")),), ("wait", 0.3)] * (rng.random() < 0.5)
    return [fault, ("wait", _seconds(rng, 0.3, 1.5) if stop else 1.9), *stop]


def _passing_bad_feedback(rng, robot):
    name = rng.choice(("silent_joint_states", "frozen_joint_states", "nan_position", "failed_read"))
    seconds = rng.choice((0.02, 0.05, 0.2, 0.5))
    return [(name, seconds, _joint(rng, robot)), ("wait", seconds + 0.4), *_sometimes_restart(rng)]


def _process_fails(rng, robot):
    name = (
        f"{rng.choice(('frozen', 'killed'))}_{rng.choice(('guard', 'guard', 'watchdog', 'policy'))}"
    )
    seconds = rng.choice((0.03, 0.08, 0.15, 0.5) if "frozen" in name else (0.5, 0.8))
    stop = [("stop",), ("wait", 0.02)] * (rng.random() < 0.2)
    return [*stop, (name, seconds), ("wait", seconds + 0.5), *_sometimes_restart(rng)]


def _wild_policy(rng, robot):
    size = rng.choice((-1, 1)) * rng.choice((2.0, 50.0, 1e6))
    name = rng.choice(("wild_setpoint", "wild_setpoint", "nan_setpoint"))
    return [(name, rng.choice((0.05, 1.0)), _joint(rng, robot), size), ("wait", 1.2)]


def _hasty_operator(rng, robot):
    script = []
    for _ in range(rng.randint(3, 7)):
        service = rng.choice(("enable", "enable", "stop", "halt", "reset"))
        script += [(service,), ("wait", rng.choice((0.01, 0.05, 0.3)))]
    return script


def _jam(rng, robot):
    return [("jammed", 1.8, _joint(rng, robot)), ("wait", 2.0)]


def _push(rng, robot):
    """A force passes its limit, at once or in two parts with a new start between them."""
    axis, sign = rng.randrange(3), rng.choice((-1, 1))
    if rng.random() < 0.5:
        return [("pushed", _FOREVER, axis, sign * rng.choice((70, 120))), ("wait", 1.0)]
    part = ("pushed", _FOREVER, axis, sign * 32)
    return [part, ("wait", 0.4), ("stop",), ("wait", 0.4), *_RESTART, part, ("wait", 0.8)]


def _meets_wall(rng, robot):
    return [("wall", _FOREVER), ("wait", _seconds(rng, 0.5, 2.0)), ("stop",), ("wait", 0.3)]


def _estop(rng, robot):
    name = rng.choice(("estop_pressed", "estop_publisher_dead"))
    return [(name, 1.3), ("wait", 1.15), ("reset",), ("enable",), ("wait", 0.4), *_RESTART]


def _tips_over(rng, robot):
    return [("tipped", 1.0), ("wait", 1.0)]


def _sensor_falls_silent(rng, robot):
    return [("silent_imu" if robot.floating else "silent_wrench", 0.5), ("wait", 0.7)]
