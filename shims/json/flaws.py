"""What programs get wrong when they print JSON. Each function gives the text back as it is if it lacks that flaw."""

import re
from collections.abc import Callable

_STRING = rb'"[^"\\]*+(?>\\.[^"\\]*+)*+"'
_CLEAN_STRING = rb'"[^"\\\x00-\x1f]*+(?>\\.[^"\\\x00-\x1f]*+)*+"'
COLOUR = rb"\x1b\[[0-9;?]*[A-Za-z]"  # ESC[1;34m


def _up_to(flaw: bytes, *skipped: bytes) -> re.Pattern[bytes]:
    """A match has a bounded number of steps, so that the engine's own stack stays small."""
    return re.compile(rb"(?>%b){0,9999}+(%b)?" % (b"|".join(skipped), flaw), re.DOTALL)


_UP_TO_COLOUR = _up_to(COLOUR, rb'[^"\x1b]++', _STRING)
_UP_TO_RAW_CONTROL = _up_to(_STRING, rb'[^"]++', _CLEAN_STRING)
_UP_TO_NON_FINITE = _up_to(rb"(?<![\w.+-])(?:NaN|-?Infinity)(?![\w.+-])", rb'[^"NI-]++', _STRING, rb"-(?!I)")
# A number that nobody writes. With one more digit it takes the place of a word that the parser would refuse.
STANDS_FOR_NON_FINITE = b"0e-000000000073100"
_STAND_INS = {word: b"%b%d" % (STANDS_FOR_NON_FINITE, n) for n, word in enumerate((b"NaN", b"Infinity", b"-Infinity"))}
_CONTROLS = [(bytes([code]), b"\\u%04x" % code) for code in range(0x20)]
_SHORT_ESCAPES = {b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t"}
_CONTROL_AFTER_BACKSLASH = re.compile(rb"(?<!\\)(?>\\\\)*+\\[\x00-\x1f]")


def without_colours(data: bytes) -> bytes:
    """Terminal colour codes outside strings, as `jq -C` writes them."""
    return _replaced(_UP_TO_COLOUR, data, lambda _: b"") if b"\x1b" in data else data


def with_controls_escaped(data: bytes) -> bytes:
    """Raw control characters inside strings, as a shell script leaves them."""
    return _replaced(_UP_TO_RAW_CONTROL, data, _escaped)


def with_finite_numbers(data: bytes) -> bytes:
    """`NaN` and `Infinity`, as Python writes them, become strings."""
    has_any = b"NaN" in data or b"Infinity" in data
    return _replaced(_UP_TO_NON_FINITE, data, lambda word: b'"%b"' % word) if has_any else data


def with_stand_ins(data: bytes) -> bytes:
    """`NaN` and `Infinity` become numbers that `without_stand_ins` turns into them again."""
    has_any = (b"NaN" in data or b"Infinity" in data) and STANDS_FOR_NON_FINITE not in data
    return _replaced(_UP_TO_NON_FINITE, data, _STAND_INS.__getitem__) if has_any else data


def without_stand_ins(data: bytes) -> bytes:
    for word, number in _STAND_INS.items():
        data = data.replace(number, word)
    return data


def _escaped(string: bytes) -> bytes:
    if _CONTROL_AFTER_BACKSLASH.search(string):  # it could be a line continuation, or a backslash and a line's end
        return string
    for control, escape in _CONTROLS:
        if control in string:
            string = string.replace(control, _SHORT_ESCAPES.get(control, escape))
    return string


def _replaced(up_to_flaw: re.Pattern[bytes], data: bytes, mend: Callable[[bytes], bytes]) -> bytes:
    mended, at = bytearray(), 0
    while (step := up_to_flaw.match(data, at)) and step.end() > at:
        mended += data[at : step.start(1)] + mend(step[1]) if step[1] else step[0]
        at = step.end()
    mended += data[at:]
    return data if mended == data else bytes(mended)
