"""`/v1/chat/completions`."""

from shims.apis.adapter import Api, openai_error
from shims.apis.chat.reply import ChatAdapter
from shims.apis.chat.request import read_request

__all__ = ["API"]

API = Api("chat", read_request, ChatAdapter, openai_error)
