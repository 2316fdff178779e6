"""Text out of files, however they were saved."""

import io
import json
from collections.abc import Iterator
from typing import BinaryIO, cast

_OPENERS, _CLOSERS = ("{", "["), ("}", "]")


def text_of(file: BinaryIO) -> io.TextIOWrapper:
    """Reads UTF-8, UTF-16 and UTF-32, with or without a byte-order mark, and any line ending."""
    buffered = cast("io.BufferedReader", file)
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    return io.TextIOWrapper(buffered, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")


def entries(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number. An indented value, as `jq` prints it, counts as one line."""
    start, value = 0, list[str]()
    for number, raw in enumerate(text, 1):
        if not (line := raw.lstrip("\ufeff").rstrip()):
            continue
        if value and value[0] in _OPENERS and (line[0].isspace() or line in _CLOSERS):
            value.append(line)
            continue
        if value:
            yield start, "\n".join(value)
        start, value = number, [line.lstrip()]
    if value:
        yield start, "\n".join(value)
