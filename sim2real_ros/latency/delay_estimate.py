"""Which readings of the delay to believe."""

import math

from sim2real_ros.latency.delay_fit import DelayReading

# A reading counts from the first of these; one that would move the estimate far, from the second.
_FAIR, _STRONG = 10.0, 15.0
# Within this (s) two readings agree, and the estimate moves by the given share of the difference.
_AGREE, _FOLLOW = 0.008, 0.25
# So many agreeing readings in a row confirm an estimate, or replace one.
_WITNESSES = 3
# With no reading, confidence falls by a factor of e in this time, in s.
_DOUBT = 60.0


class DelayEstimate:
    """`value` is the last good one, in s, and None until there is one."""

    def __init__(self, longest: float, remembered: float | None = None) -> None:
        """A delay beyond `longest` stops the robot, so no single reading may claim one."""
        self._longest = longest
        self.value = remembered
        self._evidence, self._read_at = 0.0, -math.inf
        self._agreed = 0
        self._rivals: list[float] = []

    @property
    def measured(self) -> bool:
        return self._agreed > 0

    @property
    def confirmed(self) -> bool:
        return self._agreed >= _WITNESSES

    @property
    def trusted_value(self) -> float | None:
        """The value, unless it rests on a reading or two."""
        return self.value if self.confirmed or not self.measured else None

    def confidence(self, now: float) -> float:
        """From 0 to 1."""
        return -math.expm1(-self._evidence / _STRONG) * math.exp((self._read_at - now) / _DOUBT)

    def on_reading(self, reading: DelayReading, now: float) -> None:
        if not reading.evidence >= _FAIR:
            self._rivals.clear()
        elif self.value is not None and abs(reading.delay - self.value) <= _AGREE:
            self._agreed += 1
            self._take(self.value + max(_FOLLOW, 1 / self._agreed) * (reading.delay - self.value))
            self._evidence, self._read_at = reading.evidence, now
        elif reading.evidence >= _STRONG or self.value is None:
            self._challenge(reading, now)

    def _challenge(self, reading: DelayReading, now: float) -> None:
        self._rivals = [each for each in self._rivals if abs(each - reading.delay) <= _AGREE]
        self._rivals.append(reading.delay)
        better = not self.confirmed and reading.evidence > self._evidence
        if len(self._rivals) >= _WITNESSES or (better and reading.delay <= self._longest):
            self._agreed = len(self._rivals)
            self._take(reading.delay)
            self._evidence, self._read_at = reading.evidence, now

    def _take(self, value: float) -> None:
        self.value = value
        self._rivals.clear()
