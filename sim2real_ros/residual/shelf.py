"""The residual's weights for each base policy, so that a swap sets them aside and loses none."""

from sim2real_ros.residual.weights import Weights

_BASES = 4


class Shelf:
    """New weights wait until they are asked for while `learning`."""

    def __init__(self) -> None:
        self._used: dict[str, Weights] = {}
        self._offered: dict[str, Weights] = {}

    def offer(self, weights: Weights) -> None:
        _keep(self._offered, weights)

    def exchange(self, held: Weights | None, base: str, learning: bool) -> Weights | None:
        """Put back those that are `held`, and give the ones for that base policy."""
        if held:
            _keep(self._used, held)
        return (self._offered.pop(base, None) if learning else None) or self._used.get(base)


def _keep(shelf: dict[str, Weights], weights: Weights) -> None:
    """Those that were kept longest ago make room."""
    shelf.pop(weights.base, None)
    shelf[weights.base] = weights
    for base in list(shelf)[:-_BASES]:
        del shelf[base]
