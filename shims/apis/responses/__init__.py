"""`/v1/responses`. Text and arguments come up to four times: as deltas, in two `done` events, and at the end."""

from shims.apis.adapter import Api, openai_error
from shims.apis.responses.reply import ResponsesAdapter
from shims.apis.responses.request import read_request

__all__ = ["API"]

API = Api("responses", read_request, ResponsesAdapter, openai_error)
