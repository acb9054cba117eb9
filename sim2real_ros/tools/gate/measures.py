"""The measures on which the gate judges a candidate, and how much worse each may be."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sim2real_ros.core.errors import InputError
from sim2real_ros.sim.statistics import LATENCY_MEASURES, Trial

Direction = Literal["lower", "higher"]

SUCCESS = "success"
CYCLE = "cycle_s"
# A walker's errors, with the smallest margin of each. Under other commands they get the prefix.
VELOCITY_MEASURES = {"velocity_rmse": 0.02, "drift_m_s": 0.04, "yaw_drift_rad_s": 0.04}
STEERED_PREFIX = "steered_"
# The default margin of a rate is this much, plus a share of the live release's bad trials. The
# share keeps the number of trials that a pass needs about the same at any rate.
_BASE_RATE_MARGIN = 0.02
_RATE_MARGIN_SHARE = 0.25
_MAX_RATE_MARGIN = 0.1
_RATE_TOLERANCE = 0.01
# A scene's own measure with such a name is better lower, unless the scene says otherwise.
_ERROR_NAME = re.compile("error|rmse")


@dataclass(frozen=True)
class Measure:
    """One number of a trial, whose mean is compared between two releases.

    Attributes:
        name: Its key in a trial's measures, in `gate --json` and in `--allow`.
        better: Which way is better. None if that is unknown, so that any change is a loss.
        is_rate: Whether each trial gives 0 or 1.
        margin_share: The margin, as a share of the live release's mean. Not for a rate.
        min_margin: The smallest margin, in the measure's own unit. Not for a rate.
    """

    name: str
    better: Direction | None = "lower"
    is_rate: bool = False
    margin_share: float = 0.3
    min_margin: float = 0.0


BUILT_IN = {
    measure.name: measure
    for measure in (
        Measure(SUCCESS, "higher", is_rate=True),
        Measure("fault", is_rate=True),
        Measure("misjudged", is_rate=True),
        Measure(CYCLE, margin_share=0.2, min_margin=0.12),
        Measure("error_m", min_margin=0.002),
        Measure("peak_force_n", min_margin=2.0),
        *(
            Measure(prefix + name, min_margin=margin)
            for prefix in ("", STEERED_PREFIX)
            for name, margin in VELOCITY_MEASURES.items()
        ),
        Measure("joint_rmse", min_margin=0.01),
        Measure("effort_rms_nm"),
        Measure("target_jitter_rad", margin_share=0.6, min_margin=0.0005),
        Measure("drive_jitter", margin_share=0.6, min_margin=0.02),
    )
}


@dataclass(frozen=True)
class Criteria:
    """What one gate asks of its candidate.

    Attributes:
        has_cycle: Whether a trial's time is a cycle time, and not just how long it was left to run.
        rate_margin: The margin of every rate, or None for the default.
        allowances: A loss that the user accepts, in each named measure's own unit.
        better: The direction of the scene's own measures.
    """

    has_cycle: bool = True
    rate_margin: float | None = None
    allowances: Mapping[str, float] = field(default_factory=dict)
    better: Mapping[str, Direction] = field(default_factory=dict)

    def values(self, trial: Trial) -> dict[str, float]:
        """Return each measure that a trial has. Only a success has a cycle time."""
        measured = {
            name: float(value)
            for name, value in trial.measures.items()
            if name not in LATENCY_MEASURES and value is not None and math.isfinite(value)
        }
        if self.has_cycle and trial.success:
            measured[CYCLE] = trial.seconds
        return measured | {SUCCESS: float(trial.success), "fault": float(bool(trial.fault))}

    def measure(self, name: str) -> Measure:
        """Return the built-in measure of that name, or else the scene's own."""
        by_name: Direction | None = "lower" if _ERROR_NAME.search(name) else None
        return BUILT_IN.get(name) or Measure(name, self.better.get(name, by_name))

    def check_allowances(self, trials: Iterable[Trial]) -> None:
        """Refuse an allowance for a measure that neither the gate, the scene nor a trial names."""
        known = {*BUILT_IN, *self.better}.union(*map(self.values, trials))
        for name in self.allowances:
            if name not in known:
                raise InputError(
                    f"--allow: there is no measure '{name}'. Use one of {', '.join(sorted(known))}."
                )

    def thresholds(self, measure: Measure, live_size: float) -> tuple[float, float]:
        """Return a measure's tolerance and its margin, given the live release's mean magnitude.

        A candidate fails if its loss is surely above the tolerance, and passes once a loss of the
        margin is ruled out. The gap between them lets a finite number of trials decide.
        """
        if measure.is_rate:
            bad_rate = live_size if measure.better == "lower" else 1 - live_size
            default = min(_BASE_RATE_MARGIN + _RATE_MARGIN_SHARE * bad_rate, _MAX_RATE_MARGIN)
            margin = self.rate_margin or default
            tolerance = min(_RATE_TOLERANCE, margin / 2)
        else:
            margin = max(measure.margin_share * live_size, measure.min_margin)
            tolerance = margin / 2
        allowance = self.allowances.get(measure.name, 0.0)
        return tolerance + allowance, margin + allowance
