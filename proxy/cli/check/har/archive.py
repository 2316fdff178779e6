"""Reads recorded calls from an HTTP Archive (HAR 1.2), as browsers and proxies save one."""

import base64
import contextlib
import json
import re
import secrets
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import msgspec
import webencodings
from multidict import CIMultiDict
from yarl import URL

from proxy.transport import bodies
from proxy.transport.errors import TransportError
from proxy.transport.headers import Headers, drop_body_headers, end_to_end, writable
from shims.contracts.entries import TOKEN
from shims.contracts.file import blame
from shims.encoding import CHARSET, text_of
from shims.http.formats import media_type_of
from shims.http.request_bodies import MULTIPART

_IN_A_URL = "".join(map(chr, range(0x21, 0x7F)))  # anything else is encoded, as a client would have
_NO_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the other lone surrogates stand for bytes


class _Pair(msgspec.Struct, rename="camel"):
    name: str
    value: str | int | float | None = None
    file_name: str | None = None
    content_type: str | None = None


class _Content(msgspec.Struct, rename="camel"):
    """A request's `postData`, or an answer's `content`."""

    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    params: list[_Pair] | None = None


class _Request(msgspec.Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] | None = None
    post_data: _Content | None = None
    body_size: float | None = None


class _Response(msgspec.Struct):
    status: int | None = None
    headers: list[_Pair] | None = None
    content: _Content | None = None


class _Entry(msgspec.Struct):
    request: _Request
    response: _Response | None = None


class _Log(msgspec.Struct):
    entries: list[_Entry]


class _Archive(msgspec.Struct):
    log: _Log


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Headers
    body: bytes | None  # None if it is not known


@dataclass(frozen=True, slots=True)
class Call:
    file: str
    number: int  # of its entry, from 1
    method: str
    url: URL
    headers: Headers  # those that the sidecar would forward
    body: bytes | None  # None if it had one that was not recorded whole
    answer: Answer | None  # None if it failed, or was cancelled


def read(path: Path) -> list[Call | None]:
    """An entry that is no HTTP call, such as a WebSocket or a `data:` URL, is None.

    Raises `ValueError`, which names the file and the place, and quotes nothing.
    """
    with blame(str(path)):
        try:
            data = path.read_bytes()
            # The standard library, unlike msgspec, reads the lone surrogates that mitmproxy writes for bytes.
            parsed = json.loads(text_of(zlib.decompress(data) if path.suffix == ".zhar" else data))
            entries = msgspec.convert(parsed, _Archive, strict=False).log.entries
        except OSError as error:
            raise ValueError(error.strerror) from None
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
        except (msgspec.ValidationError, zlib.error) as error:
            raise ValueError(f"not a HAR file: {error}") from None
        calls = []
        for number, entry in enumerate(entries, 1):
            with blame(f"entry {number}"):
                calls.append(_call(str(path), number, entry))
        return calls


def _call(file: str, number: int, entry: _Entry) -> Call | None:
    request, response = entry.request, entry.response or _Response()
    method, address = request.method.strip().upper(), request.url.strip()
    if not re.fullmatch(TOKEN, method):
        raise ValueError("request.method is no HTTP method")
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", address) and method != "CONNECT":
        raise ValueError("request.url is not a full URL")
    if not address.lower().startswith(("http:", "https:")) or method == "CONNECT" or response.status == 101:
        return None
    try:
        url = URL(quote(address, _IN_A_URL, errors="surrogateescape"), encoded=True)
        url.origin().port  # noqa: B018 (it is parsed only when it is asked for)
    except ValueError:
        raise ValueError("request.url is not a URL") from None
    headers = _headers(request.headers)
    with blame("request.postData"):
        body = _request_body(request, headers)
    drop_body_headers(headers, keep_etag=True)
    if cookies := headers.popall("Cookie", None):  # HTTP/2 sends each by itself: RFC 9113 section 8.2.3
        headers["Cookie"] = "; ".join(cookies)
    with blame("response.content"):
        return Call(file, number, method, url, headers, body, _answer(response))


def _headers(pairs: list[_Pair] | None) -> Headers:
    """Without HTTP/2's pseudo-headers, whose names begin with a colon."""
    named = ((pair.name.strip(), _value_of(pair)) for pair in pairs or ())
    sound = ((name, value) for name, value in named if re.fullmatch(TOKEN, name) and not _NO_BYTE.search(value))
    return writable(end_to_end(CIMultiDict(sound)))


def _request_body(request: _Request, headers: Headers) -> bytes | None:
    """Gives `headers` the media type, if only the body states it."""
    posted, stated = request.post_data or _Content(), headers.get("Content-Length", "").strip()
    length = int(stated) if stated.isdecimal() else max(int(request.body_size or 0), 0)
    if posted.mime_type and posted.mime_type.isprintable() and (posted.text or posted.params):
        headers.setdefault("Content-Type", posted.mime_type)
    is_multipart = media_type_of(headers.get("Content-Type", "")) == MULTIPART
    if posted.text and posted.encoding == "base64":
        return _decoded(posted.text, headers)
    if posted.text:
        body = _as_it_was_sent(posted.text, headers.get("Content-Type", ""), length)
        return None if is_multipart and length and length != len(body) else body  # browsers leave files out
    if posted.params and is_multipart:
        return _multipart(posted.params, headers)
    if posted.params:
        return urlencode([(pair.name, _value_of(pair)) for pair in posted.params], errors="surrogateescape").encode()
    # mitmproxy saves no body of a GET or a DELETE. A read does no harm without one, but a DELETE may take too much.
    return None if length and request.method.strip().upper() not in ("GET", "HEAD") else b""


def _as_it_was_sent(text: str, content_type: str, length: int) -> bytes:
    if len(text) == length and max(text) <= "\xff":  # mitmproxy saves text of no charset as one character a byte
        return text.encode("latin-1")
    charset = CHARSET.search(content_type)
    encoding = webencodings.lookup(charset[2] if charset else "") or webencodings.UTF8
    try:
        return bytes(webencodings.encode(text, encoding, "surrogateescape"))
    except UnicodeError:
        raise ValueError(f"the text cannot be written in {encoding.name}") from None


def _multipart(params: list[_Pair], headers: Headers) -> bytes | None:
    if any(pair.file_name for pair in params):  # what stands for a file's content is no copy of it
        return None
    boundary = secrets.token_hex(16)
    headers["Content-Type"] = f"{MULTIPART}; boundary={boundary}"
    parts = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="{_field_name(pair.name)}"\r\n\r\n{_value_of(pair)}\r\n'
        for pair in params
    )
    return f"{''.join(parts)}--{boundary}--\r\n".encode(errors="surrogateescape")


def _field_name(name: str) -> str:
    """As the HTML standard has browsers write it."""
    return re.sub(r'["\r\n]', lambda mark: quote(mark[0]), name)


def _answer(response: _Response) -> Answer | None:
    if not response.status or response.status < 200:
        return None
    content, headers = response.content or _Content(), _headers(response.headers)
    content_type = headers.setdefault("Content-Type", content.mime_type or "")
    if content.text and content.encoding == "base64":
        return Answer(response.status, headers, _decoded(content.text, headers))
    headers["Content-Type"] = f"{content_type.partition(';')[0]}; charset=utf-8"  # the recorder has decoded it
    return Answer(response.status, headers, content.text.encode(errors="replace") if content.text else None)


def _decoded(text: str, headers: Headers) -> bytes:
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("the text is not base64, as its encoding says") from None
    # The format has content inflated, with the header left as it was. Some recorders keep it compressed.
    with contextlib.suppress(TransportError):
        return bodies.start_of(data, headers.get("Content-Encoding"), 1 << 28) or data
    return data


def _value_of(pair: _Pair) -> str:
    return "" if pair.value is None else str(pair.value)
