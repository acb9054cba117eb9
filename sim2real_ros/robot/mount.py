"""A frame that a user's file adds to the model."""

from typing import Any

from pydantic import model_validator

from sim2real_ros.files.schema import Section, Triple

# Not "base": in the models of several arms that is a link turned half-way round from this one.
BASE = "base_link"


class Mount(Section):
    """Fixed to `frame`, at `position` (m) and turned by `rpy` (rad), as a URDF origin is."""

    frame: str = BASE
    position: Triple = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone(cls, data: Any) -> Any:
        return {"frame": data} if isinstance(data, str) else data

    @property
    def is_offset(self) -> bool:
        return any(self.position) or any(self.rpy)
