"""Which headers pass through the sidecar, and how they are written."""

import functools
import re
import time
from collections.abc import Iterable, Sequence
from email.utils import mktime_tz, parsedate_tz

from aiohttp import hdrs
from multidict import CIMultiDict, MultiMapping, istr

from proxy.transport.bodies import ENCODINGS
from shims.faults import Fault, codes_of, verdict_of

Headers = CIMultiDict[str]

OUTPUT_FORMAT = istr("X-Qwen-Output-Format")
SCHEMA_VERSION = istr("X-Qwen-Schema-Version")
VERDICT = istr("X-Qwen-Verdict")
FAULTS = istr("X-Qwen-Faults")
REQUEST_ID = istr("X-Request-Id")

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")  # RFC 9110 section 5.5


def _names(text: str) -> tuple[istr, ...]:
    """An `istr` is looked up without being folded to lower case again."""
    return tuple(map(istr, text.split()))


# RFC 9110 section 7.6.1, and two that the sidecar answers or sets itself.
_NOT_FORWARDED = _names(
    "Keep-Alive Proxy-Authenticate Proxy-Authorization Proxy-Connection TE Trailer Transfer-Encoding Upgrade"
) + _names("Expect Host")
# These describe the bytes of a body, and are false once it has changed.
_OF_THE_BYTES = _names(
    "Content-Length Content-Encoding Content-MD5 Content-Digest Repr-Digest Digest Accept-Ranges X-Goog-Hash "
    "X-Amz-Checksum-Crc32 X-Amz-Checksum-Crc32c X-Amz-Checksum-Crc64nvme X-Amz-Checksum-Sha1 X-Amz-Checksum-Sha256 "
    "X-Amz-Crc32"
)


def end_to_end(headers: MultiMapping[str]) -> Headers:
    kept = CIMultiDict(headers)
    for names in kept.popall(hdrs.CONNECTION, ()):
        _remove(kept, names.replace(",", " ").split())
    _remove(kept, _NOT_FORWARDED)
    return kept


def writable(headers: Headers) -> Headers:
    """An answer's, without those that hold a control character. aiohttp refuses such a one only in a request."""
    if "".join(headers.values()).isprintable():
        return headers
    return CIMultiDict((name, value) for name, value in headers.items() if not _CONTROL_CHARACTER.search(value))


def ask_for_websocket(headers: Headers) -> None:
    """Puts back the two headers of a handshake that `end_to_end` drops."""
    headers[hdrs.CONNECTION], headers[hdrs.UPGRADE] = "Upgrade", "websocket"


def drop_body_headers(headers: Headers, *, keep_etag: bool = False) -> None:
    """For a body that has changed. A translated resource keeps its `ETag`, so that `If-Match` still guards writes."""
    _remove(headers, _OF_THE_BYTES)
    if not keep_etag:
        headers.popall(hdrs.ETAG, None)


def head_of(first_line: str, headers: Headers) -> bytes:
    """aiohttp reads a byte that is not UTF-8, as in a Latin-1 file name, but its own writer would drop it."""
    lines = [first_line, *map(": ".join, headers.items()), "", ""]
    if not (text := "".join(lines)).isprintable() and _CONTROL_CHARACTER.search(text):
        raise ValueError("a header holds a control character")
    return "\r\n".join(lines).encode(errors="surrogateescape")


def reason_phrase(given: str) -> str:
    return given if given.isprintable() else _CONTROL_CHARACTER.sub("", given)


def _remove(headers: Headers, names: Iterable[str]) -> None:
    for name in filter(headers.__contains__, names):
        del headers[name]


def accept_only_readable_encodings(headers: Headers) -> None:
    if offers := headers.popall(hdrs.ACCEPT_ENCODING, None):
        headers[hdrs.ACCEPT_ENCODING] = _readable(",".join(offers))


@functools.lru_cache(32)
def _readable(offers: str) -> str:
    kept = (offer.strip() for offer in offers.split(",") if offer.partition(";")[0].strip().lower() in ENCODINGS)
    return ", ".join(kept) or "identity"


def set_verdict(headers: Headers, faults: Sequence[Fault]) -> None:
    headers[VERDICT] = verdict_of(faults)
    if faults:
        headers[FAULTS] = ",".join(codes_of(faults))
    else:
        headers.popall(FAULTS, None)


def vary_by(headers: Headers, names: str) -> None:
    """Adds `names`, a list as in the header, to what the upstream's own answer varies by."""
    headers[hdrs.VARY] = ", ".join([*headers.getall(hdrs.VARY, ()), names])


def retry_after(headers: Headers) -> float:
    """The seconds that an answer asks us to wait, in either form of RFC 9110 section 10.2.3; 0 if it does not say."""
    asked = headers.get(hdrs.RETRY_AFTER, "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    try:
        date = parsedate_tz(asked)
        return max(0, mktime_tz(date) - time.time()) if date else 0
    except (ValueError, OverflowError):
        return 0
