"""Messages as bytes: MessagePack of declared types, and little-endian arrays of declared shapes."""

from math import prod
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedlda.errors import BadPayload, Reason
from fedlda.maths.arrays import Flags, Floats, Ring

Data: TypeAlias = bytes | memoryview
Decoded = TypeVar("Decoded")
Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
MAX_FLOAT = 1e30


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        """Fields may be secret, and a traceback may be logged."""
        return f"<{type(self).__name__}>"


def encode(message: msgspec.Struct) -> bytes:
    return msgspec.msgpack.encode(message)


def decode(data: Data, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # The library's words would quote the sender's bytes.
        raise BadPayload(Reason.MALFORMED, f"its {kind.__name__} message is malformed") from None


def view(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def ring(data: Data, *shape: int) -> Ring:
    if len(data) != 8 * prod(shape):
        raise BadPayload(Reason.MALFORMED, "a matrix has the wrong shape")
    return np.frombuffer(data, "<u8").reshape(shape)


def floats(data: Data, *shape: int) -> Floats:
    values = ring(data, *shape).view("<f8")
    if not np.all(np.abs(values) < MAX_FLOAT):
        raise BadPayload(Reason.MALFORMED, "a matrix holds a number that is not finite")
    return values


def flags(data: Data, count: int) -> Flags:
    if len(data) != (count + 7) // 8:
        raise BadPayload(Reason.MALFORMED, "a list of marks has the wrong length")
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count).view(bool)
