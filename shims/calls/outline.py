"""Measures JSON without building it, since a value of two bytes can take a hundred once it is built."""

from itertools import accumulate
from typing import NamedTuple

_STEPS = bytes.maketrans(b"[{]},", b"\x01\x01\xff\xff\x00")  # +1, -1 and 0, as signed bytes
_ALL_ELSE = bytes(set(range(256)) - set(b'"[]{},'))
_BLOCK = 256 << 10


class Outline(NamedTuple):
    values: int  # commas and opening brackets, outside strings
    depth: int


def outline(data: bytes, enough: int) -> Outline:
    """It stops soon after `enough` values."""
    if b'\\"' in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    values = level = depth = in_string = 0
    for at in range(0, len(data), _BLOCK):
        pieces = data[at : at + _BLOCK].translate(_STEPS, _ALL_ELSE).replace(b'""', b"").split(b'"')
        steps = b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
        depth = max(depth, max(accumulate(memoryview(steps).cast("b"), initial=level)))
        level += steps.count(1) - steps.count(255)
        values += len(steps) - steps.count(255)
        if values > enough:
            break
    return Outline(values, depth)
