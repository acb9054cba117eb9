"""Raw images reach a socket whose receive buffer has Linux's stock size."""

import socket

import pytest

from sim2real_ros.ros.datagram_relay import start_relay

STOCK_BYTES = 212992
# Two images of 1280 x 720, as Fast DDS cuts them up.
FRAGMENTS = [bytes([number]) * 65000 for number in range(86)]


@pytest.fixture
def receiver():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, STOCK_BYTES)
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(20)
        yield udp


def send(datagrams, receiver):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for datagram in datagrams:
            sender.sendto(datagram, receiver.getsockname())


def test_a_burst_of_fragments_arrives_whole_and_pushes_out_no_small_message(receiver):
    with start_relay(receiver):
        send([*FRAGMENTS, b"joint state"], receiver)
        received = [receiver.recv(65536) for _ in range(len(FRAGMENTS) + 1)]
    assert sorted(received) == sorted([*FRAGMENTS, b"joint state"])


def test_the_socket_gets_everything_directly_once_its_relay_has_ended(receiver):
    with start_relay(receiver) as relay:
        pass
    assert relay.returncode == 0
    send(FRAGMENTS[:3], receiver)
    assert [receiver.recv(65536) for _ in range(3)] == FRAGMENTS[:3]
