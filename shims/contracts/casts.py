"""Gives one value another type or unit, from JSON text to JSON text. It works on digits, and never on floats.

In an untyped payload every value is a string, so its text alone says what it is.
"""

import decimal
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from shims.contracts.changes import Kind
from shims.json import exact, flaws

MAX_DIGITS = 400  # of a number that is scaled or read as a time, with its exponent written out

_TICKS = {"unix_seconds": 1, "unix_millis": 1000}  # in a second
TIMES = frozenset({*_TICKS, "rfc3339"})

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")  # RFC 8259 section 6
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)")
_SPELLINGS = {"number": NUMBER, "boolean": re.compile("true|false")}
# RFC 3339 section 5.6, as in 2023-11-14T22:13:20.25+08:00
_DATE_AND_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9]{2}:[0-9]{2}"
_RFC3339 = re.compile(rf"({_DATE_AND_TIME})(\.[0-9]{{1,40}})?([Zz]|[+-][0-9]{{2}}:[0-9]{{2}})")
_FIRST_BYTES = {"string": b'"', "number": b"-0123456789", "boolean": b"tf"}
_EPOCH, _SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=None)
_EXACT = decimal.Context(prec=4 * MAX_DIGITS)
_ROUNDED = decimal.Context(prec=17)  # a quotient that never ends gets the digits of a double
_USUAL = decimal.Context(prec=40, traps=[decimal.Inexact])  # dividing to the full precision is ten times slower

# It raises `RoundedError`, or `ValueError` or `OverflowError` for a value that is unfit.
Compute = Callable[[bytes], bytes]


class RoundedError(Exception):
    """The value has no exact counterpart. `text` is the nearest."""

    def __init__(self, text: bytes) -> None:
        self.text = text


def is_castable(source: Kind, target: Kind) -> bool:
    kinds = {source, target}
    return len(kinds) == 2 and (kinds <= TIMES or ("string" in kinds and not kinds & TIMES))


def json_type(kind: Kind) -> str:
    return "string" if kind == "rfc3339" else "number" if kind in _TICKS else kind


def is_untyped_time(text: bytes, kind: Kind) -> bool:
    """Whether a value with no type is spelled as a time of this kind."""
    spelling = _RFC3339 if kind == "rfc3339" else NUMBER
    return text[:1] not in b"[{" and bool(spelling.fullmatch(_untyped_text(text)))


def caster(source: Kind, target: Kind, *, untyped: bool) -> Compute:
    """A value that is null, or has the target's type already, stays as it is."""
    taken, given = _FIRST_BYTES[json_type(source)], _FIRST_BYTES[json_type(target)]
    written = _writer(source, target)

    def cast(text: bytes) -> bytes:
        if text[0] in taken:
            return written(exact.text_in(text) if text[0] in b'"' else text.decode())
        if text[0] in given or text == b"null":
            return text
        raise ValueError

    def cast_untyped(text: bytes) -> bytes:
        if _is_empty(text) or (target == "string" and text[0] in given):
            return text
        if target in TIMES and taken != given and is_untyped_time(text, target):
            return text
        return written(_untyped_text(text))

    return cast_untyped if untyped else cast


def scaler(by: Decimal, *, divides: bool, untyped: bool) -> Compute:
    def scaled(digits: str) -> str:
        number = _decimal(digits)
        if not divides:
            return _plain(_EXACT.multiply(number, by))
        try:
            return _plain(_USUAL.divide(number, by))
        except decimal.Inexact:
            quotient = _EXACT.divide(number, by)
        if len(quotient.as_tuple().digits) < _EXACT.prec:
            return _plain(quotient)
        is_long = quotient.adjusted() >= _ROUNDED.prec
        raise RoundedError(_plain(quotient.to_integral_value() if is_long else _ROUNDED.plus(quotient)).encode())

    def scale(text: bytes) -> bytes:
        if text == b"null" or text.startswith(flaws.STANDS_FOR_NON_FINITE) or (untyped and _is_empty(text)):
            return text
        if untyped and text[0] in b'"':
            return b'"%b"' % scaled(_as_json_spells_it(_untyped_text(text))).encode()
        return scaled(text.decode()).encode()

    return scale


def _as_json_spells_it(text: str) -> str:
    """XML Schema and forms also write numbers as `+150`, `0150` and `.5`."""
    return str(Decimal(text)) if _DECIMAL.fullmatch(text) else text


def _writer(source: Kind, target: Kind) -> Callable[[str], bytes]:
    """From a value's text, without any quotes."""

    def as_spelled(text: str) -> bytes:
        if not _SPELLINGS[target].fullmatch(text):
            raise ValueError
        return text.encode()

    def as_ticks(text: str) -> bytes:
        seconds, fraction = _since_epoch(text, source)
        if not fraction:
            return b"%d" % (seconds * _TICKS[target])
        digits = len(str(_TICKS[target])) - 1
        ticks = b"%d" % (seconds * _TICKS[target] + int(fraction[:digits].ljust(digits, "0") or 0))
        if fraction[digits:]:
            raise RoundedError(ticks)
        return ticks

    def as_rfc3339(text: str) -> bytes:
        seconds, fraction = _since_epoch(text, source)
        moment = (_EPOCH_IN_UTC + seconds * _SECOND).isoformat()
        return (f'"{moment}.{fraction:0<3}Z"' if fraction else f'"{moment}Z"').encode()

    if target in TIMES:
        return as_rfc3339 if target == "rfc3339" else as_ticks
    return exact.dumps if target == "string" else as_spelled


def _since_epoch(text: str, kind: Kind) -> tuple[int, str]:
    """The whole seconds, rounded down, and the digits of the fraction that follows, without trailing zeros."""
    if kind == "rfc3339":
        parts = _RFC3339.fullmatch(text)
        if parts is None:
            raise ValueError
        seconds = (datetime.fromisoformat((parts[1] + parts[3]).upper()) - _EPOCH) // _SECOND
        return seconds, parts[2][1:].rstrip("0") if parts[2] else ""
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < MAX_DIGITS:
        seconds, ticks = divmod(int(text), _TICKS[kind])
        return seconds, f"{ticks:03}".rstrip("0") if ticks else ""
    moment = _EXACT.divide(_decimal(text), _TICKS[kind])
    seconds = int(moment.to_integral_value(decimal.ROUND_FLOOR))
    return seconds, _plain(_EXACT.subtract(moment, seconds)).partition(".")[2]


def _is_empty(text: bytes) -> bool:
    """An empty element is how most XML writes a null."""
    return text in (b"null", b'""', b"{}")


def _untyped_text(text: bytes) -> str:
    if text[0] in b"[{":
        raise ValueError
    return (exact.text_in(text) if text[0] in b'"' else text.decode()).strip()


def _decimal(text: str) -> Decimal:
    if len(text) > MAX_DIGITS or not NUMBER.fullmatch(text):
        raise ValueError
    if "e" not in text and "E" not in text:
        return Decimal(text)
    if len(text.lower().partition("e")[2]) > 6 or abs((number := Decimal(text)).adjusted()) > MAX_DIGITS:
        raise ValueError
    return number


def _plain(number: Decimal) -> str:
    """With no exponent and no trailing zeros."""
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text
