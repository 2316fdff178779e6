"""What goes to a tool and what comes back, whether it is a service or a script."""

import math
from collections.abc import Collection, Mapping

from msgspec import Struct, field, structs
from multidict import CIMultiDict
from yarl import URL

from proxy.tool_hop.masking import Secrets
from proxy.tool_hop.terms import Terms
from proxy.transport.bodies import ENCODINGS, Stream
from proxy.transport.errors import Problem, TransportError, UnreadableAnswerError
from proxy.transport.headers import Headers, drop_body_headers
from proxy.transport.outbound import Answer
from shims.faults import ToolReason, ToolResponseError
from shims.http import requests
from shims.http.documents import NO_WAY, Payload, Translation, WayBack
from shims.http.pages import Page
from shims.http.streams import EVENTS, Framing

EXCERPT_CHARACTERS = 300

_WITHOUT_WHOLE_BODY = frozenset({101, 204, 205, *range(300, 400)})
_REASONS = {
    Problem.REQUEST_TOO_LARGE: ToolReason.REQUEST_TOO_LARGE,
    Problem.REQUEST_ENCODING: ToolReason.BAD_REQUEST,
    Problem.ANSWER_TOO_LARGE: ToolReason.TOO_LARGE,
    Problem.ANSWER_ENCODING: ToolReason.UNKNOWN_FORMAT,
    Problem.OVERLOADED: ToolReason.OVERLOADED,
    Problem.SHUTTING_DOWN: ToolReason.SHUTTING_DOWN,
}


class Request(Struct):
    method: str
    headers: Headers
    body: bytes | Stream | None
    id: str
    rest: str = ""  # the path after the tool's name
    query: str = ""
    host: str = ""  # by which the caller reached the sidecar
    name: str = ""  # of the tool, as the caller spelled it
    deadline: float = math.inf  # on the loop's clock
    seconds: float | None = None  # that it was given
    own_path: str | None = None  # that the caller asked for, if it came by QWEN_PROXY_LISTEN with the tool's own URL
    gets_credentials: bool = True  # those that the sidecar holds for the tool
    is_answer_read: bool = False  # if it holds fields
    ends_in_question_mark: bool = False  # with no query, that is a bare one, which a `URL` would drop

    @property
    def length(self) -> int:
        """Of its body, as stated. 0 if it is not."""
        return _length_in(self.headers)

    def in_form(self, form: requests.Request, header_names: Collection[str]) -> "Request":
        """`header_names` are those that the contract has a say in."""
        request = structs.replace(
            self, method=form.method, rest=form.path, query=form.query, headers=self.headers.copy()
        )
        if self.method in ("GET", "HEAD") and form.method not in ("GET", "HEAD"):  # another method would get 412
            request.headers.popall("If-None-Match", None)
        if form.headers is not None:
            for name in header_names:
                request.headers.popall(name, None)
            request.headers.extend(form.headers)
        if form.body is not None:
            request.body = form.body
            drop_body_headers(request.headers)
            request.headers.popall("Content-Type", None)
            request.headers.update({"Content-Type": form.content_type} if form.content_type else {})
        return request


class Output(Struct):
    """A tool's answer, and what has become of it so far."""

    body: bytes = b""
    status: int = 200
    headers: Headers = field(default_factory=CIMultiDict)
    failure: str = ""  # how the tool said that it failed
    stderr: bytes = b""
    unread: Answer | None = None  # the rest of a service's answer. `body` is then its start, as it came
    compressed: bytes | None = None  # as it came, if `body` had to be inflated
    start_of_file: bytes | None = None  # for a part of a text file, or its HEAD

    answer: Answer | None = None  # a service's, read or not
    url: URL | None = None  # that a service was asked
    phrase: str | None = None  # after its status
    replica: Mapping[str, str] = field(default_factory=dict)  # who answered, for a log line
    secrets: Secrets | None = None  # of a service, to hide wherever `body` is quoted
    method: str = "POST"  # of the form that it answers
    way: WayBack = NO_WAY

    is_refusal: bool = False
    is_asked: bool = False  # something is asked of its body, if it has a whole one
    is_relinked: bool = False
    translation: Translation | None = None
    framing: Framing | None = None  # if it is translated as it comes
    page: Page | None = None  # if it is one of several, for a reader who is to get them all
    possible: Collection[int] | None = None  # the versions that it may be of
    readers_status: int | None = None  # if that differs

    def close(self) -> None:
        if self.unread:
            self.unread.close()
        self.unread = None

    @property
    def reason(self) -> str | None:
        """The phrase for the reader's status, where it is the tool's own."""
        return None if self.readers_status else self.phrase

    @property
    def as_it_came(self) -> bytes:
        return self.body if self.compressed is None else self.compressed

    @property
    def length(self) -> int:
        """Of its body, as stated. 0 if it is not."""
        return _length_in(self.headers)

    @property
    def is_event_stream(self) -> bool:
        return self.headers.get("Content-Type", "").lower().startswith(EVENTS)

    @property
    def has_readable_encoding(self) -> bool:
        return (self.headers.get("Content-Encoding") or "identity").strip().lower() in ENCODINGS

    @property
    def may_echo_credentials(self) -> bool:
        """Those that the sidecar added, and that the caller must not see."""
        return self.status in (401, 403)

    @property
    def is_part(self) -> bool:
        """Whether it has only some bytes of a body. A 206 for a range of items, say, is a whole body."""
        if self.status != 206:
            return False
        said = self.headers.get("Content-Range") or self.headers.get("Content-Type", "")
        return said.lstrip().lower().startswith(("bytes", "multipart/byteranges"))

    @property
    def has_whole_body(self) -> bool:
        if self.status == 200:
            return self.method != "HEAD"
        return self.method != "HEAD" and self.status not in _WITHOUT_WHOLE_BODY and not self.is_part

    def as_payload(self, terms: Terms, way: WayBack) -> Payload:
        payload = Payload(self.body, self.headers.get("Content-Type", ""), bool(self.failure), self.status, way)
        if (contract := terms.source.contract) and contract.version_header:
            payload.stated = self.headers.get(contract.version_header)
        return payload

    @property
    def excerpt(self) -> str | None:
        if self.may_echo_credentials:
            return None
        if self.secrets and self.body[: 4 * EXCERPT_CHARACTERS].strip():
            return self.secrets.excerpt(self.body, EXCERPT_CHARACTERS)
        written = self.body[: 4 * EXCERPT_CHARACTERS]
        if not written.strip():
            return self.stderr.decode(errors="replace")[-EXCERPT_CHARACTERS:]
        return written.decode(errors="replace")[:EXCERPT_CHARACTERS]


def _length_in(headers: Headers) -> int:
    stated = headers.get("Content-Length", "")
    return int(stated) if stated.isascii() and stated.isdigit() else 0


class CallError(ToolResponseError):
    """A failure whose HTTP status is not its reason's usual one."""

    def __init__(
        self,
        reason: ToolReason,
        message: str,
        status: int,
        headers: dict[str, str] | None = None,
        body: str | None = None,
    ) -> None:
        super().__init__(reason, message)
        self.status, self.headers = status, headers or {}
        self.body = body  # what the tool itself said, to be quoted in the error


def explained(error: TransportError) -> ToolResponseError:
    if error.problem is Problem.SLOW_UPLOAD:
        return CallError(ToolReason.BAD_REQUEST, error.message, 408)
    if error.problem in _REASONS:
        return ToolResponseError(_REASONS[error.problem], error.message)
    what = "answered, but" if isinstance(error, UnreadableAnswerError) else "cannot be reached:"
    return ToolResponseError(ToolReason.UNREACHABLE, f"the tool {what} {error.message}")
