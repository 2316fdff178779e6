"""The one error type. Each hop has a table that gives every problem its reason."""

from enum import Enum, auto


class Problem(Enum):
    # With the caller's request
    REQUEST_TOO_LARGE = auto()
    REQUEST_ENCODING = auto()  # it cannot be inflated, or its chunks are broken
    SLOW_UPLOAD = auto()

    # With the upstream
    UNREACHABLE = auto()  # no answer began, though the request may have been received
    CONNECTION_CHANGED = auto()  # a pinned connection has closed, and no byte of the request was written
    BROKEN_OFF = auto()  # the answer began, and did not end
    SILENT = auto()  # nothing moved for the client's `idle_seconds`
    ANSWER_TOO_LARGE = auto()
    ANSWER_ENCODING = auto()

    # With the sidecar
    OVERLOADED = auto()
    SHUTTING_DOWN = auto()


class TransportError(Exception):
    """`message` holds no URL and nothing of a body, so it can be logged and sent to the caller."""

    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(message)
        self.problem, self.message = problem, message


class UnreadableAnswerError(TransportError):
    """The upstream did answer, so the request has probably run."""
