"""What the policy node asks of a new host, and the host's answer."""

from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.control.swapping.seat import Seat


@dataclass(frozen=True)
class Order:
    """`setup` is the running graph's, packed once, since its files may have changed.

    A bundle that is `known`, by its folder and its fingerprint, is not loaded again. A copy goes
    to the `run` folder, if there is one.
    """

    setup: bytes
    name: str
    shadow: bool
    known: tuple[Path, str] | None
    run: Path | None


@dataclass(frozen=True)
class Loaded:
    """With neither a `seat` nor a `refusal`, the bundle was the known one.

    `seconds` is how long one step of it takes.
    """

    seat: Seat | None = None
    seconds: float = 0.0
    warning: str | None = None
    refusal: str | None = None
