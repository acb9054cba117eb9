"""Domain randomisation around an identified site, as configuration for Isaac Lab and mjlab."""

import re
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.sim.mujoco_backend.physics import PAYLOAD
from sim2real_ros.sim.site import PER_JOINT_KEYS, RELATIVE_SPREADS
from sim2real_ros.tools.identify.rollouts import load_mujoco

Span = tuple[float, float]
Ranges = dict[str, Any]

_ISAAC_LAB = '''\
"""Ranges from `sim2real identify`. Make this a base of your EventCfg, or copy its terms."""

import isaaclab.envs.mdp as mdp
from isaaclab.managers import EventTermCfg, SceneEntityCfg
from isaaclab.utils import configclass

# In s. Divide by sim.dt for min_delay and max_delay of a DelayedPDActuatorCfg.
DELAY = {delay}


def _term(func, names, **params):
    params["asset_cfg"] = SceneEntityCfg("robot", **names)
    return EventTermCfg(func=func, mode="startup", params=params)


@configclass
class IdentifiedEventCfg:
    # Friction is in N m, as from Isaac Sim 5. Earlier ones take a coefficient there.
{terms}'''
_MJLAB = '''\
"""Ranges from `sim2real identify`. Use them with: cfg.events.update(EVENTS)"""

from mjlab.envs.mdp import dr
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.scene_entity_config import SceneEntityCfg

# In s. Divide by the physics step for an actuator's delay_min_lag and delay_max_lag.
DELAY = {delay}


def _term(func, names, **params):
    params["asset_cfg"] = SceneEntityCfg("robot", **names)
    return EventTermCfg(func=func, mode="startup", params=params)


EVENTS = {{
{terms}}}
'''


def ranges(joints: tuple[str, ...], identified: dict[str, Any]) -> Ranges:
    """Return a range for each key of the result of `identify`, by joint for the per-joint keys.

    Each range covers the fit's interval, and the usual variation between units.
    """
    site, intervals = identified["site"], identified["intervals"]

    def widened(key: str, value: float, interval: list[float]) -> Span:
        low, high = value * (1 - RELATIVE_SPREADS[key]), value * (1 + RELATIVE_SPREADS[key])
        return _span(min(interval[0], low), max(interval[1], high))

    def for_joint(entry: Any, joint: str) -> Any:
        return entry[joint] if isinstance(entry, dict) else entry

    result: Ranges = {
        "delay": widened("delay", sum(site["delay"].values()), intervals["delay"]),
        "payload": widened("payload", site["payload"], intervals["payload"]),
    }
    for key in PER_JOINT_KEYS:
        result[key] = {
            joint: widened(key, for_joint(site[key], joint), for_joint(intervals[key], joint))
            for joint in joints
        }
    return result


def for_isaac_lab(loaded: LoadedDeployment, spans: Ranges) -> str:
    """Return Isaac Lab events as Python source. Joint damping is added to the servo's damping."""
    calls = [
        f"mdp.randomize_rigid_body_mass, {_payload_selector(loaded)}, "
        f"mass_distribution_params={spans['payload']}, operation='add'"
    ]
    for joint, damping in zip(loaded.model.joints, loaded.bundle.servo.damping, strict=True):
        names, strength = _joint_selector(joint), spans["motor_strength"][joint]
        damping_scale = np.add(
            strength, np.divide(spans["joint_damping"][joint], damping or np.inf)
        )
        calls += [
            f"mdp.randomize_joint_parameters, {names}, "
            f"friction_distribution_params={spans['joint_friction'][joint]}, "
            f"armature_distribution_params={spans['armature'][joint]}, operation='add'",
            f"mdp.randomize_actuator_gains, {names}, stiffness_distribution_params={strength}, "
            f"damping_distribution_params={_span(*damping_scale)}, operation='scale'",
        ]
    terms = "".join(f"    identified_{n} = _term({call})\n" for n, call in enumerate(calls))
    return _ISAAC_LAB.format(delay=spans["delay"], terms=terms)


def for_mjlab(loaded: LoadedDeployment, spans: Ranges) -> str:
    """Return mjlab events as Python source. mjlab draws one range of gains for all motors."""
    lows, highs = np.transpose(list(spans["motor_strength"].values()))
    strength = _span(lows.min(), highs.max())
    calls = [
        f"dr.body_mass, {_payload_selector(loaded)}, ranges={spans['payload']}, operation='add'",
        f"dr.pd_gains, {{}}, kp_range={strength}, kd_range={strength}, operation='scale'",
    ]
    prefixes = {"joint_friction": "", "joint_damping": "", "armature": "joint_"}
    calls += [
        f"dr.{prefix}{key}, {_joint_selector(joint)}, ranges={span}, operation='add'"
        for key, prefix in prefixes.items()
        for joint, span in spans[key].items()
    ]
    terms = "".join(f"    'identified_{n}': _term({call}),\n" for n, call in enumerate(calls))
    return _MJLAB.format(delay=spans["delay"], terms=terms)


def _span(low: float, high: float) -> Span:
    return float(f"{low:.3g}"), float(f"{high:.3g}")


def _joint_selector(name: str) -> str:
    """Select a joint. Both trainers read names as regular expressions."""
    return repr({"joint_names": [re.escape(name)]})


def _payload_selector(loaded: LoadedDeployment) -> str:
    """Select the body that carries the payload."""
    model = load_mujoco(loaded).model
    carrier = model.body(model.body(PAYLOAD).weldid[0]).name
    return repr({"body_names": [re.escape(carrier)]})
