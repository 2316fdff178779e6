"""Which headers pass through the sidecar."""

import functools
from collections.abc import Sequence

from multidict import CIMultiDict, MultiMapping, istr

from proxy.http.bodies import ENCODINGS
from shims.faults import Fault, codes_of, verdict_of

Headers = CIMultiDict[str]

OUTPUT_FORMAT = istr("X-Qwen-Output-Format")
SCHEMA_VERSION = istr("X-Qwen-Schema-Version")
VERDICT = istr("X-Qwen-Verdict")
FAULTS = istr("X-Qwen-Faults")

# RFC 9110 section 7.6.1, and two that the sidecar answers or sets itself.
_NOT_FORWARDED = frozenset(
    [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
        "host",
    ]
)
# These describe the bytes of a body, and are false once it has changed.
_OF_THE_BYTES = tuple(
    istr(name)
    for name in [
        "Content-Length",
        "Content-Encoding",
        "Content-MD5",
        "Content-Digest",
        "Repr-Digest",
        "Digest",
        "ETag",
        "Accept-Ranges",
    ]
)


def end_to_end(headers: MultiMapping[str]) -> Headers:
    dropped = _NOT_FORWARDED
    if "Connection" in headers:
        dropped = dropped.union(",".join(headers.getall("Connection")).lower().replace(",", " ").split())
    return CIMultiDict([pair for pair in headers.items() if pair[0].lower() not in dropped])


def forget_the_bytes(headers: Headers) -> None:
    for name in _OF_THE_BYTES:
        headers.popall(name, None)


def accept_only_readable_encodings(headers: Headers) -> None:
    if offers := headers.popall("Accept-Encoding", None):
        headers["Accept-Encoding"] = _readable(",".join(offers))


@functools.lru_cache(32)
def _readable(offers: str) -> str:
    kept = (offer.strip() for offer in offers.split(",") if offer.partition(";")[0].strip().lower() in ENCODINGS)
    return ", ".join(kept) or "identity"


def set_verdict(headers: Headers, faults: Sequence[Fault]) -> None:
    headers[VERDICT] = verdict_of(faults).value if faults else "valid"
    if faults:
        headers[FAULTS] = ",".join(codes_of(faults))
    else:
        headers.popall(FAULTS, None)
