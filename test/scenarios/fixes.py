"""Takes one fix out of the product, by patching it, to show that the campaign finds the fault."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from scenarios import deployments

FIXES = {}


@contextmanager
def without(fix):
    """Run the product without the named fix, or as it is for None."""
    with ExitStack() as stack:
        if fix:
            deployments.load.cache_clear()
            stack.callback(deployments.load.cache_clear)
            for target, replacement in FIXES[fix].patches.items():
                stack.enter_context(patch(f"sim2real_ros.{target}", replacement))
        yield
