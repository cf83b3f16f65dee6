"""The bytes that arrive on an association, read in large pieces whatever the size of the sender's PDUs."""

import socket
import struct
from collections.abc import Callable, Iterator

_BUFFER_BYTES = 2**19
_LARGEST_PDU_BYTES = 4 * 2**20  # some senders overstep what was negotiated
# PS3.8 9.3.5: a PDU's type and length, then its first item's length, and the kind of that item's fragment.
_HEAD = struct.Struct(">BxIIxB")
_P_DATA, _MORE_OF_A_DATA_SET = 4, 0


class Inflow:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self.unread = self._buffer[:0]

    def read(self, count: int) -> bytearray:
        """Raises OSError if the connection ends first, or is silent for too long."""
        data = bytearray()
        for piece in self._pieces(count):
            data += piece
        return data

    def pour_fragment(self, write: Callable[[memoryview], None]) -> bool:
        """Whether the next PDU was only more of a data set. Any other, such as its last, is left for `read`."""
        if len(self._arrived()) < _HEAD.size:
            return False
        kind, length, item_length, fragment = _HEAD.unpack_from(self.unread)
        if (kind, fragment) != (_P_DATA, _MORE_OF_A_DATA_SET) or not 2 <= item_length == length - 4:
            return False
        self.unread = self.unread[_HEAD.size :]
        for piece in self._pieces(item_length - 2):
            write(piece)
        return True

    def _pieces(self, count: int) -> Iterator[memoryview]:
        """Each is overwritten by the next."""
        if count > _LARGEST_PDU_BYTES:
            raise OSError("the PDU is larger than was negotiated")
        while count:
            piece, self.unread = self._arrived()[:count], self.unread[count:]
            count -= len(piece)
            yield piece

    def _arrived(self) -> memoryview:
        if not self.unread:
            self.unread = self._buffer[: self._connection.recv_into(self._buffer)]
            if not self.unread:
                raise ConnectionError("the peer closed the connection")
            # A peer that leaves Nagle's algorithm on waits for this acknowledgement, which Linux delays by 40 ms.
            if hasattr(socket, "TCP_QUICKACK"):
                self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return self.unread
