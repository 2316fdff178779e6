"""`/v1/messages`. Its items are content blocks."""

from shims.apis.adapter import Api
from shims.apis.messages.reply import MessagesAdapter, anthropic_error
from shims.apis.messages.request import read_request

__all__ = ["API"]

API = Api("messages", read_request, MessagesAdapter, anthropic_error)
