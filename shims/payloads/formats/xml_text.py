"""Which names and characters XML can hold."""

import re
from xml.parsers import expat

UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_NAME = re.compile(r"[^\W\d][\w.-]{0,999}")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def is_name(name: str) -> bool:
    """Without a prefix, and by the older and stricter rule, which is the one that expat applies."""
    if not _NAME.fullmatch(name):
        return False
    try:
        return name.isascii() or bool(expat.ParserCreate().Parse(f"<{name}/>", True))
    except expat.ExpatError:
        return False
