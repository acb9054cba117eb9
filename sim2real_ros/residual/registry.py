"""The learners that there are, by name. None is imported here."""

from sim2real_ros.core import plugins

HINDSIGHT, RLPD, TRACKING = SHIPPED = ("hindsight", "rlpd", "tracking")


def known_learners() -> list[str]:
    return [*SHIPPED, *plugins.installed_names(plugins.LEARNER_GROUP)]
