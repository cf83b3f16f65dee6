"""A stand-in PACS on loopback that keeps what it is sent."""

import io
import socket
import threading
from collections.abc import Iterable

import pydicom
from pydicom import Dataset
from pynetdicom import AE, evt

from dicomnode.kinds import SOP_CLASSES
from dicomnode.network.contexts import VERIFICATION


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class StandInPacs:
    def __init__(self, port: int = 0, classes: Iterable[str] = SOP_CLASSES.values()) -> None:
        self.received: list[Dataset] = []
        self._arrival = threading.Condition()
        self._entity = AE("PACS")
        for sop_class in {VERIFICATION, *classes}:
            self._entity.add_supported_context(sop_class)
        server = self._entity.start_server(("127.0.0.1", port), False, evt_handlers=[(evt.EVT_C_STORE, self.store)])
        assert server
        self.port: int = server.server_address[1]

    def __enter__(self) -> "StandInPacs":
        return self

    def __exit__(self, *_: object) -> None:
        self._entity.shutdown()

    def store(self, event: evt.Event) -> int:
        with self._arrival:
            self.received.append(pydicom.dcmread(io.BytesIO(event.encoded_dataset())))
            self._arrival.notify_all()
        return 0

    def wait_for(self, count: int, seconds: float) -> bool:
        with self._arrival:
            return self._arrival.wait_for(lambda: len(self.received) >= count, seconds)
