"""Paths, sites and assertions that many tests share."""

from pathlib import Path

from sim2real_ros.sim.site import Site, load_site

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / "config"


def merged(data, changes):
    """Return `data` with `changes` merged in, nested mappings included."""
    result = dict(data)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(data.get(key), dict)
        result[key] = merged(data[key], value) if nested else value
    return result


def site(**keys):
    return Site(format=1, **keys)


def shipped_site(name):
    return load_site(CONFIG / "sites" / f"{name}.yaml", ())


def assert_refused(result, *words):
    """Assert that a command exited with 2 and a one-line error that has all the words."""
    status, output, message = result
    assert (status, output) == (2, "")
    assert message.startswith("error: ")
    assert message.count("\n") == 1
    for word in words:
        assert word in message
