"""Carries an object that has a key twice through code that can hold each key only once."""

import itertools
import re
from collections.abc import Collection

from shims.json import exact

_STRING = re.compile(rb'("(?>[^"\\]++|\\.)*+)"(\s*+:)?')  # with the colon, if it is a key
_KEY_NUMBER = re.compile(rb'\\u0000#[0-9]+(?="\s*:)')


def numbered(text: bytes, kept: Collection[object]) -> bytes | None:
    """Checked JSON with a number of its own behind each key that is not `kept`. None if a key has one already."""
    numbers = itertools.count()

    def with_number(string: re.Match[bytes]) -> bytes:
        is_kept = not string[2] or exact.text_in(string[1] + b'"') in kept
        return string[0] if is_kept else b'%b\\u0000#%d"%b' % (string[1], next(numbers), string[2])

    return None if _KEY_NUMBER.search(text) else _STRING.sub(with_number, text)


def unnumbered(text: bytes) -> bytes:
    return _KEY_NUMBER.sub(b"", text)
