"""The process that draws a simulation's cameras, and the choice of its OpenGL platform.

A process can load only one platform, and a bad driver may crash it. So each is tried in a new one.
"""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import mujoco
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.sim.mujoco_backend.renderers import GlRenderer, RayCaster, Renderer, WorldState
from sim2real_ros.sim.world_sensors import RAY_CASTER, View

# Values of the environment variable MUJOCO_GL.
_PLATFORMS = {"egl": "MuJoCo (EGL)", "osmesa": "MuJoCo (OSMesa)", "glfw": "MuJoCo (GLFW)"}
_NO_GL = "disable"
_WORDS_FOR_NO_GL = (_NO_GL, "disabled", "off", "false", "0")
_START_TIMEOUT_S = 60.0
# The `sim` node runs ahead of other programs, and its drawing must not.
_MIN_NICENESS = 5


class RenderProcess:
    """A child process that draws one model at a time. It ends when this process does.

    Attributes:
        name: What it draws with, for the user.
    """

    def __init__(self, platform: str) -> None:
        """Start it with a value of MUJOCO_GL. Raises OSError or EOFError if that does not work."""
        self.name = _PLATFORMS.get(platform, RAY_CASTER)
        self._model: mujoco.MjModel | None = None
        environment = {**os.environ, "MUJOCO_GL": platform}
        environment.pop("PYOPENGL_PLATFORM", None)
        near, far = socket.socketpair()
        with far:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(far.fileno())],
                env=environment,
                pass_fds=[far.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._connection = Connection(near.detach())
        try:
            if not self._connection.poll(_START_TIMEOUT_S):
                raise TimeoutError
            self._connection.recv()
        except BaseException:
            self._stop()
            raise

    @property
    def running(self) -> bool:
        """Whether it can still draw."""
        return not self._connection.closed

    def draw(self, model: mujoco.MjModel, state: WorldState, view: View) -> NDArray[Any]:
        """Wait for an image, as `Renderer.draw` gives it. Only one thread may call at a time."""
        try:
            self._connection.send((None if model is self._model else model, state, view))
            self._model = model
            answer: NDArray[Any] | InputError = self._connection.recv()
        except (OSError, EOFError):
            self._stop()
            raise InputError(
                f"the renderer, {self.name}, failed to draw the camera '{view.camera}'. Choose "
                "another with the environment variable MUJOCO_GL: egl, osmesa or disable."
            ) from None
        except BaseException:
            # An interrupted answer would be taken for the next image.
            self._stop()
            raise
        if isinstance(answer, InputError):
            raise answer
        return answer

    def _stop(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


# By the id of the parent process, since a fork must not share one, and by MUJOCO_GL.
_started: dict[tuple[int, str], RenderProcess] = {}


def render_process() -> RenderProcess:
    """Return the shared process of the first platform that works. MUJOCO_GL's comes first."""
    wanted = os.environ.get("MUJOCO_GL", "").strip().lower()
    key = os.getpid(), wanted
    if key in _started and _started[key].running:
        return _started[key]
    platforms = [] if wanted in _WORDS_FOR_NO_GL else sorted(_PLATFORMS, key=wanted.__ne__)
    for platform in (*platforms, _NO_GL):
        with suppress(OSError, EOFError):
            _started[key] = RenderProcess(platform)
            return _started[key]
    raise InputError("the process that draws the cameras did not start. Free some memory.")


def _serve(connection: Connection) -> None:
    """Say that the platform works, and then answer each request until the parent ends."""
    os.nice(max(_MIN_NICENESS - os.nice(0), 0))
    # MuJoCo would write its warnings to a file in the user's folder.
    mujoco.set_mju_user_warning(lambda text: None)
    has_gl = os.environ["MUJOCO_GL"] != _NO_GL
    empty = mujoco.MjModel.from_xml_string("<mujoco/>")
    if has_gl:
        mujoco.Renderer(empty, 1, 1).close()
    connection.send(True)
    make_renderer = GlRenderer if has_gl else RayCaster
    renderer: Renderer = make_renderer(empty)
    while True:
        model, state, view = connection.recv()
        if model is not None:
            renderer.close()
            renderer = make_renderer(model)
        try:
            connection.send(renderer.draw(state, view))
        except InputError as error:
            connection.send(error)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
