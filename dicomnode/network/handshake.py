"""Reading the PDUs that open an association (PS3.8 section 9.3) as tolerantly as DCMTK does."""

import re
import struct
from collections.abc import Iterator

REQUEST, ACCEPTANCE, REJECTION = 1, 2, 3
_USER_INFORMATION = 0x50
_USER_ITEMS_IN_USE = (0x51, 0x54)  # the maximum PDU length, and roles
_ITEM_HEAD = struct.Struct(">BxH")
_ITEMS_START = 74
_REJECTION_REASONS = {1: (1, 2, 3, 7), 2: (1, 2), 3: (1, 2)}  # by source; the other numbers are reserved


def tidied(pdu: bytearray) -> bytearray:
    """The same PDU, without the oddities on which pynetdicom aborts. Raises if it is malformed."""
    if pdu[0] in (REQUEST, ACCEPTANCE):
        version = bytes([0, pdu[7] & 1])  # a receiver shall test only this bit
        items = (_in_use(kind, value) for kind, value in _items(pdu[_ITEMS_START:]))
        body = b"".join([version, bytes(2), _title(pdu[10:26]), _title(pdu[26:42]), bytes(32), *items])
        return bytearray(struct.pack(">BxI", pdu[0], len(body)) + body)
    if pdu[0] == REJECTION:
        result, source, reason = pdu[7:10]
        cause = (source, reason) if reason in _REJECTION_REASONS.get(source, ()) else (1, 1)  # no reason given
        return pdu[:7] + bytes([2 if result == 2 else 1, *cause])
    return pdu


def _title(field: bytearray) -> bytes:
    """A title ends at its first NUL. Question marks stand for what no title may hold, so that it can be shown."""
    title = bytes(field).partition(b"\0")[0].strip()
    return (re.sub(rb"[^ -~]|\\", b"?", title) or b"?").ljust(16)


def _in_use(kind: int, value: bytearray) -> bytes:
    """Devices get the version name and the other user items wrong in many ways, and the node has no use for them."""
    if kind != _USER_INFORMATION:
        return _item(kind, value)
    return _item(kind, b"".join(_item(*each) for each in _items(value) if each[0] in _USER_ITEMS_IN_USE))


def _item(kind: int, value: bytes | bytearray) -> bytes:
    return _ITEM_HEAD.pack(kind, len(value)) + value


def _items(data: bytearray) -> Iterator[tuple[int, bytearray]]:
    end = 0
    while end < len(data):
        kind, length = _ITEM_HEAD.unpack_from(data, end)
        start, end = end + _ITEM_HEAD.size, end + _ITEM_HEAD.size + length
        if end > len(data):
            raise ValueError("an item is longer than its PDU")
        yield kind, data[start:end]
