"""Bundles that must be refused, each with a phrase that its refusal must contain."""

import shutil
from pathlib import Path

import numpy as np
import yaml
from campaign.robots import write

from sim2real_ros.core.disk import sha256
from swaps.variants import slowed, spoiled, variant


def bad_bundles(good: Path, outside: Path) -> dict[str, tuple[Path, str]]:
    """Write the bad variants of a bundle, and return each one's folder and phrase by its defect.

    `good` observes no camera, and has one action. `outside` is not in `policy_dirs`.
    """
    spec = yaml.safe_load((good / "policy.yaml").read_text())
    flipped, cut, garbled, unlisted = (
        variant(good, name) for name in ("flipped", "cut", "garbled", "unlisted")
    )
    content = bytearray((flipped / "policy.onnx").read_bytes())
    content[len(content) // 2] ^= 1
    (flipped / "policy.onnx").write_bytes(content)
    (cut / "policy.onnx").write_bytes(content[:100])
    write(cut / "policy.yaml", spec | {"sha256": {"policy.onnx": sha256(bytes(content[:100]))}})
    (garbled / "policy.yaml").write_text("format: 1\nrate: [50\n")
    (unlisted / "policy.onnx").unlink()
    external = Path(shutil.copytree(good, outside / "external"))
    link = good.with_name("link")
    link.symlink_to(external)
    joints = ["tail", *spec["joints"][1:]]
    gains = {**spec["gains"], "stiffness": 77}
    camera = [{"term": "image", "width": 8, "height": 8, "channels": "grey", "axes": "hwc"}]
    doubled = spec["observations"] * 2
    return {
        "no folder": (good.with_name("absent"), "not a policy bundle"),
        "no model": (unlisted, "no such file"),
        "a flipped bit": (flipped, "SHA-256"),
        "a model cut short": (cut, "cut short"),
        "broken YAML": (garbled, "policy.yaml"),
        "outside policy_dirs": (external, "outside policy_dirs"),
        "a link that leads out": (link, "outside policy_dirs"),
        "another robot's joints": (variant(good, "tailed", joints=joints), "'tail'"),
        "the wrong inputs": (variant(good, "long", observations=doubled), "values for the input"),
        "a camera that is not there": (
            variant(good, "with_camera", observations=camera),
            "robot.camera",
        ),
        "gains that cannot be sent": (variant(good, "stiff", gains=gains), "carries no gains"),
        "NaN from the start": (variant(good, "nan", spoiled(0, offset=np.nan)), "not finite"),
        "too slow": (variant(good, "slow", slowed(0, 3000)), "too slow"),
        "far from the live policy": (variant(good, "far", spoiled(0, -1, 1)), "far from the live"),
    }
