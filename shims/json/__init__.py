"""JSON that keeps every digit. A `Raw` is a piece of JSON text; values stay so until something looks inside them.

exact       checking, splitting, reading and writing
measuring   how deep and how large a text is, and where a value ends, without building it
editing     changing some values, and leaving the bytes of the others
repeats     an object that has a key twice
paths       such as `result.rows[].name`
flaws       what programs get wrong when they print JSON
repairing   what models get wrong when they write an object
literals    what Python prints for dicts and lists
errors      what can be wrong

Lone surrogate escapes, which Python writes for undecodable file names, are accepted throughout.
"""

from msgspec import Raw

from shims.json.errors import MAX_DEPTH, MAX_WIDTH, JsonError, RepeatedKeyError, TooDeepError, TooWideError

__all__ = ["MAX_DEPTH", "MAX_WIDTH", "JsonError", "Raw", "RepeatedKeyError", "TooDeepError", "TooWideError"]
