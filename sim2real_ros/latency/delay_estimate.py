"""Filters single readings of the round-trip delay into one estimate that outliers cannot move."""

import math
from dataclasses import dataclass, field

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.delay_fit import MIN_EVIDENCE, DelayReading

_STRONG_EVIDENCE = 15.0  # log-likelihood; needed to contradict the estimate
_AGREEMENT_SECONDS = 0.008
_MIN_GAIN = 0.25  # the share of the difference by which an agreeing reading moves the estimate
_CONFIRMING_READINGS = 3  # this many agreeing readings confirm an estimate, or replace it
_CONFIDENCE_DECAY_SECONDS = 60.0


@snapshot_state("delay_estimate")
@dataclass(eq=False)
class DelayEstimate:
    """The current estimate of the round-trip delay, and how well readings support it.

    Attributes:
        max_delay: A longer delay (s) stops the robot, so no single reading may set one.
        value: The estimate in s. It starts as a remembered one, or as None.
    """

    max_delay: float
    value: float | None = None
    _evidence: float = 0.0
    _read_at: float = -math.inf
    _agreeing_readings: int = 0
    _outliers: list[float] = field(default_factory=list)

    @property
    def measured(self) -> bool:
        """Whether the value comes from a reading, and is not only remembered."""
        return self._agreeing_readings > 0

    @property
    def confirmed(self) -> bool:
        """Whether several readings agree on the value."""
        return self._agreeing_readings >= _CONFIRMING_READINGS

    @property
    def trusted_value(self) -> float | None:
        """The value if it is confirmed or remembered; None if it rests on a reading or two."""
        return self.value if self.confirmed or not self.measured else None

    def confidence(self, now: float) -> float:
        """Return a number from 0 to 1 that grows with the evidence and decays without readings."""
        decay = math.exp((self._read_at - now) / _CONFIDENCE_DECAY_SECONDS)
        return -math.expm1(-self._evidence / _STRONG_EVIDENCE) * decay

    def on_reading(self, reading: DelayReading, now: float) -> None:
        """Refine the estimate with a reading that agrees, or count one that does not."""
        if not reading.evidence >= MIN_EVIDENCE:
            self._outliers.clear()
        elif self.value is not None and abs(reading.delay - self.value) <= _AGREEMENT_SECONDS:
            self._agreeing_readings += 1
            gain = max(_MIN_GAIN, 1 / self._agreeing_readings)
            self._accept(self.value + gain * (reading.delay - self.value), reading, now)
        elif reading.evidence >= _STRONG_EVIDENCE or self.value is None:
            self._on_outlier(reading, now)

    def _on_outlier(self, reading: DelayReading, now: float) -> None:
        delay = reading.delay
        self._outliers = [old for old in self._outliers if abs(old - delay) <= _AGREEMENT_SECONDS]
        self._outliers.append(delay)
        stronger = not self.confirmed and reading.evidence > self._evidence
        if len(self._outliers) >= _CONFIRMING_READINGS or (stronger and delay <= self.max_delay):
            self._agreeing_readings = len(self._outliers)
            self._accept(delay, reading, now)

    def _accept(self, value: float, reading: DelayReading, now: float) -> None:
        self.value = value
        self._evidence = reading.evidence
        self._read_at = now
        self._outliers.clear()
