import os

import pytest

from sim2real_ros.ros.log_pipe import make_log_nonblocking


def test_a_log_that_nobody_reads_drops_lines_and_blocks_nothing():
    terminal, log = os.pipe()
    restore = make_log_nonblocking(log)
    os.write(log, b"first\n")
    with pytest.raises(BlockingIOError):  # noqa: PT012
        for _ in range(10_000):
            os.write(log, b"line\n" * 200)
    assert os.read(terminal, 6) == b"first\n"
    restore()
    assert os.get_blocking(log)
    os.close(terminal)
