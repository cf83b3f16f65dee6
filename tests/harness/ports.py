"""Ports below the range that the system hands out, so that no outgoing connection takes one meanwhile."""

import itertools
import os
import socket

_candidates = itertools.count(20_000 + os.getpid() % 40 * 300)


def free_port():
    for port in _candidates:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
