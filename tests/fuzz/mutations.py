"""Edits at the edges of tokens. Nearly every edit of a random byte only breaks the syntax, and reaches no further."""

import random
import re

ODD_VALUES = (
    *(b"null", b"true", b"0", b"1", b"-1", b"1.50", b"1e999", b"9" * 30, b"NaN", b"-Infinity", b"[]", b"{}", b"[{}]"),
    *(b'""', b'" "', b'"\\ud83d"', b'"\\u0000"', b'"\\r\\n"', b'"<&]]>"', b'"{}"', b'"\\\\ud"', '"é\uffff😀"'.encode()),
)

_STRING = rb'"(?:[^"\\\n]|\\.)*"'
_VALUE = rb"(?:%b|[-\w.]+|\[[^\[\]]*\]|\{[^{}]*\})" % _STRING
_UNITS = [
    re.compile(pattern)
    for pattern in (
        rb"(?:(?<=: )|(?<=:))%b" % _VALUE,
        rb"%b: ?%b, ?" % (_STRING, _VALUE),
        rb"<[^<>]*>",
        rb"(?<=>)[^<>]*(?=<)",
        rb"[^\n]*\n",
        rb"(?s).+?\n\n",
        rb"(?s)\w+|.",
    )
]


def mutated(data, words, seed):
    """`data` with one unit dropped, doubled, swapped for another of its kind, or met with a word."""
    pick = random.Random(seed).choice
    units = list(pick(_UNITS).finditer(data)) or [re.match(b"", data)]
    unit, other, word = pick(units), pick(units)[0], pick(words)
    new = pick([b"", other, other + unit[0], word, word + unit[0], pick(ODD_VALUES), pick(ODD_VALUES)])
    return data[: unit.start()] + new + data[unit.end() :]
