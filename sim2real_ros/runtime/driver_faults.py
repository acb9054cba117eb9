"""The faults that a joint state assembler finds in a driver's conventions."""

from sim2real_ros.robot.joint_mapping import JointStateAssembler
from sim2real_ros.safety.faults import Fault, Reason


def driver_fault(assembler: JointStateAssembler, now: float) -> Fault | None:
    """Return the fault of an endless joint that ran away, or else of a joint that must be fixed."""
    if name := assembler.runaway_joint(now):
        return Fault(Reason.wrong_turn, where=name)
    if name := assembler.fixed.unreported(now):
        return Fault(Reason.unreported_joint, where=name)
    if displaced := assembler.fixed.displaced():
        name, distance, tolerance = displaced
        return Fault(Reason.displaced_joint, distance, tolerance, name)
    return None
