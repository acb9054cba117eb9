"""A thread that decodes camera frames, so that no joint state waits for one."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from queue import SimpleQueue

from sim2real_ros.inputs.image_sensor import CameraFrame

# The thread may have a real-time priority, and the kernel throttles a core that such threads fill.
_REST_SHARE = 0.2  # of the time that a frame took
# Each camera's last frames are kept, so that this thread frees them and not the control loop.
_KEPT_FRAMES = 3


class FrameDecoder:
    """Decodes the newest message of each camera. OpenCV and NumPy work without holding the GIL.

    Create it before the node's threads get their priority: one that waited for a core while it
    held the GIL would stop the node.

    Attributes:
        finished: Each camera's newest frame, or the error that its message gave. Pop them.
    """

    def __init__(self) -> None:
        import cv2

        # OpenCV's own threads would have an ordinary priority, and this one would wait for them.
        cv2.setNumThreads(0)
        self.finished: dict[str, CameraFrame | Exception] = {}
        self._waiting: dict[str, Callable[[], CameraFrame]] = {}
        self._names = SimpleQueue[str | None]()
        self._thread = threading.Thread(target=self._run, name="frames", daemon=True)
        self._thread.start()

    def submit(self, name: str, decode: Callable[[], CameraFrame]) -> bool:
        """Have `decode` called for a camera. Return whether that drops an earlier message."""
        drops = self._waiting.pop(name, None) is not None
        self._waiting[name] = decode
        self._names.put(name)
        return drops

    def close(self) -> None:
        """End the thread."""
        self._names.put(None)
        self._thread.join()

    def _run(self) -> None:
        kept = defaultdict[str, deque[CameraFrame]](lambda: deque(maxlen=_KEPT_FRAMES))
        for name in iter(self._names.get, None):
            if not (decode := self._waiting.pop(name, None)):
                continue
            began = time.thread_time()
            try:
                self.finished[name] = frame = decode()
                kept[name].append(frame)
            except Exception as error:  # The node's own thread raises it again.
                self.finished[name] = error
            time.sleep(_REST_SHARE * (time.thread_time() - began))
