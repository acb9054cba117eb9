"""Reads a time of day as a user gives it, with or without a date and a time zone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from sim2real_ros.core.errors import InputError

_PATTERN = re.compile(
    r"((?P<date>\d{4}-\d\d-\d\d)[T ]+)?"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<fraction>\d{1,9}))?)?"
    r" *(?P<zone>\S+)?"
)
_OFFSET = re.compile(r"(?P<sign>[+-])(?P<hours>\d\d)(:?(?P<minutes>[0-5]\d))?")
_YEARS = range(1970, 5000)


@dataclass(frozen=True)
class ClockTime:
    """A time as a clock shows it.

    Attributes:
        day: Its date, if one was given.
        clock: The time of day, whose `tzinfo` is None for this computer's zone.
        resolution: How long a clock shows that time, in s: 60 if it was given with no seconds.
    """

    day: date | None
    clock: time
    resolution: float

    def instants(self, began: float, ended: float) -> list[float]:
        """Return each time at which a clock showed this, from `began` to `ended` (s since 1970).

        There are several if the span has several days, or if the clocks were put back in it.
        """
        days = [self.day] if self.day else self._days(began, ended)
        times = {instant for day in days for instant in self._on(day)}
        return sorted(t for t in times if began - self.resolution < t <= ended)

    def _days(self, began: float, ended: float) -> list[date]:
        first, last = (datetime.fromtimestamp(t, self.clock.tzinfo).date() for t in (began, ended))
        return [first + timedelta(days) for days in range((last - first).days + 1)]

    def _on(self, day: date) -> Iterator[float]:
        for fold in (0, 1):
            instant = datetime.combine(day, self.clock.replace(fold=fold)).timestamp()
            # No clock shows a time in the hour that summer time skips.
            if datetime.fromtimestamp(instant, self.clock.tzinfo).time() == _naive(self.clock):
                yield instant


def parse_clock_time(text: str) -> ClockTime:
    """Parse a time such as "03:07:40" or "2026-01-31 03:07:40 UTC", or raise InputError."""
    problem = InputError(
        f"--at: '{text:.60}' is not a time. Give one such as 03:07:40, '2026-01-31 03:07:40', "
        "'03:07:40 UTC', 03:07:40+01:00 or '03:07:40 Europe/Berlin'."
    )
    if not (match := _PATTERN.fullmatch(text.strip())):
        raise problem
    fraction = match["fraction"] or ""
    numbers = [int(match[name] or 0) for name in ("hour", "minute", "second")]
    try:
        day = date.fromisoformat(match["date"]) if match["date"] else None
        hour, minute, second = numbers
        microsecond = int(fraction.ljust(6, "0")[:6])
        clock = time(hour, minute, second, microsecond, _parse_zone(match["zone"]))
    except (ValueError, KeyError, OSError):
        raise problem from None
    if day and day.year not in _YEARS:
        raise problem
    return ClockTime(day, clock, 10.0 ** -len(fraction) if match["second"] else 60.0)


def _parse_zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if name.upper() in ("Z", "UTC"):
        return timezone.utc
    if offset := _OFFSET.fullmatch(name):
        span = timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0))
        return timezone(-span if offset["sign"] == "-" else span)
    if "/" not in name:
        raise ValueError("an abbreviation such as EST or IST does not name one zone")
    return ZoneInfo(name)


def _naive(clock: time) -> time:
    return clock.replace(tzinfo=None)
