"""Makes a failing scenario smaller, for as long as it breaks the same rule."""

from dataclasses import replace

from scenarios.world import run

_SHORTEST_WAIT = 0.02  # s


def shrink(scenario):
    """Return a scenario that breaks the same rule, and has nothing left to take out or shorten."""
    rule = run(scenario).rule
    while smaller := next((s for s in _smaller(scenario) if run(s).rule == rule), None):
        scenario = smaller
    return scenario


def _without(items, index):
    return items[:index] + items[index + 1 :]


def _smaller(scenario):
    """Yield scenarios that are each smaller in one way."""
    script = scenario.script
    if scenario.habits:
        yield replace(scenario, habits=())
    for field in ("habits", "settings"):
        items = getattr(scenario, field)
        for index in range(len(items)):
            yield replace(scenario, **{field: _without(items, index)})
    # Without its first wait, or those between a stop and a start, no robot would be healthy.
    if scenario.healthy:
        if script:
            yield replace(scenario, script=script[:-1])
        return
    for index in reversed(range(len(script))):
        yield replace(scenario, script=_without(script, index))
    if scenario.motion != "still":
        yield replace(scenario, motion="still")
    for index, (name, *arguments) in enumerate(script):
        if name == "wait" and arguments[0] >= 2 * _SHORTEST_WAIT:
            shorter = ("wait", round(arguments[0] / 2, 2))
            yield replace(scenario, script=(*script[:index], shorter, *script[index + 1 :]))
