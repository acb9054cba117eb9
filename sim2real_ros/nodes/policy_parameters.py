"""The policy node's parameters, each declared once."""

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from sim2real_ros.control.setup import Setup

MODE, SEARCH = "residual.mode", "task.search"
_MODES = ("off", "frozen", "learn")


class PolicyParameters:
    """Values are read back from the node, so a set that is refused changes nothing."""

    def __init__(self, node: Node, setup: Setup) -> None:
        self._node = node
        residual, task = setup.deployment.residual, setup.deployment.insertion
        node.add_on_set_parameters_callback(self._check)
        self._declare("policy", str(setup.bundle.folder), "The live bundle.", read_only=True)
        self._declare(
            MODE,
            residual.mode if residual else "off",
            "off: no correction. frozen: keep the present weights. learn: take new ones.",
            read_only=residual is None,
            # The ros2 command reads a bare `off` as false.
            dynamic_typing=True,
        )
        self._declare(
            SEARCH,
            bool(task and task.search),
            "Whether a blocked peg spirals to find the hole, from the next attempt on.",
            read_only=task is None,
        )

    @property
    def mode(self) -> str:
        return str(self._node.get_parameter(MODE).value or "off")

    @property
    def search(self) -> bool:
        return bool(self._node.get_parameter(SEARCH).value)

    def _declare(self, name: str, value: str | bool, description: str, **traits: bool) -> None:
        descriptor = ParameterDescriptor(description=description, **traits)
        self._node.declare_parameter(name, value, descriptor, ignore_override=traits["read_only"])

    @staticmethod
    def _check(parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if (
                parameter.name == MODE
                and parameter.value is not False
                and parameter.value not in _MODES
            ):
                reason = f"{MODE} is {parameter.value!r}, but should be one of {', '.join(_MODES)}."
                return SetParametersResult(successful=False, reason=reason)
        return SetParametersResult(successful=True)
