"""Tells the keys and path segments that are data, such as an id or an address, from those that are names."""

import functools
import re

MAX_NAME_CHARACTERS = 64

_NO_LETTER = r"\A[\W\d]*\Z"  # 42, 2024-01-31, 10.0.0.7
_MANY_DIGITS = r"\A(?:\D*\d){5}"  # a UUID, a hash, order-10452, 2024Q1; not sha256 or iso8601
_HEXADECIMAL = r"\A(?:[0-9a-f-]{16,}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*)\Z"  # a hash with few digits, fe80::1
_ADDRESS = r"\w@\w|://"  # ann@example.com, https://example.com; not @type
_DATA = re.compile("|".join((_NO_LETTER, _MANY_DIGITS, _HEXADECIMAL, _ADDRESS)), re.IGNORECASE)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{14,}")
_BASE64URL = re.compile(r"[A-Za-z0-9_-]{14,}")
_JOINT = re.compile(r"[a-z][A-Z]|[0-9][A-Za-z]")  # where a word begins with no separator
_SPEAKABLE = re.compile(r"(?=.*[aeiouyAEIOUY])(?!.*[^aeiouy]{5})[A-Za-z][a-z]{2,}")
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")  # HTTP, Server and 2 in HTTPServer2


def looks_like_data(key: str) -> bool:
    return key.isdecimal() or len(key) > MAX_NAME_CHARACTERS or _is_data(key)


@functools.lru_cache(1024)  # every call asks this of each segment of its path
def _is_data(key: str) -> bool:
    if _DATA.search(key):
        return True
    # In one letter case, `-` and `_` separate a name's words. In mixed case they may be letters of base64url.
    runs = _LONG_RUN.findall(key) + [run for run in _BASE64URL.findall(key) if run.lower() != run != run.upper()]
    return any(map(_is_random, runs))


def _is_random(run: str) -> bool:
    """A token such as NffrFeUfNV2Hib falls into short words that nobody could say, and a name into longer ones."""
    if not run.isalnum() and len(_JOINT.findall(run)) < 3:  # X-Amz-Id-2-Of-It
        return False
    words = WORD.findall(run)
    letters = sum(map(len, words))
    speakable = sum(len(word) for word in words if _SPEAKABLE.fullmatch(word))
    return letters < 2.5 * len(words) or (2 * speakable < letters and len(_JOINT.findall(run)) >= 3)
