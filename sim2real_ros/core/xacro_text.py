"""Expanding xacro without running a file's Python.

xacro passes each ${...} to eval. Here only arithmetic, look-ups and xacro's own functions get that
far. It runs in a child process whose time and memory limits also stop endless macros.
"""

import ast
import json
import resource
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.packages import find_package
from sim2real_ros.core.xml_text import MAX_BYTES

MAX_SECONDS = 30
_MAX_MEMORY_BYTES = 1024 * MIB
_BANNED_SYNTAX = (ast.Lambda, ast.GeneratorExp, ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
_BANNED_FUNCTIONS = ("vars", "type")


def expand_xacro(path: Path, arguments: Mapping[str, str]) -> bytes:
    """Return the URDF that a xacro file expands to with these arguments, or raise InputError."""
    command = [sys.executable, "-m", __name__, str(path), json.dumps(dict(arguments))]
    try:
        result = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"{path}: xacro ran past the limit of {MAX_SECONDS} s. Fix it.") from None
    if result.returncode:
        cause = (result.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"])[-1]
        raise InputError(
            f"{path}: xacro cannot expand it ({cause}). Give its arguments as robot.xacro_args "
            "(to import, --xacro-arg), or expand it yourself: xacro FILE > robot.urdf"
        )
    if len(result.stdout) > MAX_BYTES:
        raise InputError(f"{path}: expands past the limit of {MAX_BYTES // MIB} MiB. Fix it.")
    return result.stdout


def _refuse_code(expression: str) -> None:
    for node in ast.walk(ast.parse(expression.strip(), mode="eval")):
        private = isinstance(node, ast.Attribute) and node.attr.startswith(("_", "format"))
        if private or isinstance(node, _BANNED_SYNTAX):
            raise ValueError("only arithmetic and look-ups are allowed")


def _expand_in_this_process(path: Path, arguments: dict[str, str]) -> str:
    import xacro
    from xacro import substitution_args

    evaluate = xacro.safe_eval
    if not all(hasattr(substitution_args, name) for name in ("_eval", "_eval_find")):
        raise ValueError("this release of xacro cannot be kept from running Python. Give the URDF")

    def checked(expression: str, *scopes: Any) -> Any:
        _refuse_code(expression)
        return evaluate(expression, *scopes)

    def refuse(*_: object) -> None:
        raise ValueError("$(eval ...) is Python, which is never run")

    xacro.safe_eval = checked
    for name in _BANNED_FUNCTIONS:
        xacro._global_symbols["python"].pop(name, None)
    substitution_args._eval = refuse
    substitution_args._eval_find = lambda name: str(find_package(name, path.absolute().parent))
    return str(xacro.process_file(str(path), mappings=arguments).toxml())


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    try:
        urdf = _expand_in_this_process(Path(sys.argv[1]), json.loads(sys.argv[2]))
        sys.stdout.buffer.write(urdf.encode())
    except Exception as error:
        sys.exit(" ".join(str(error).split())[:300] or type(error).__name__)
