"""What Responses and Messages share: a reply that is a list of items, each streamed as a run of events.

Such an API provides an `ItemAdapter`, which reads its events, and an `ItemWriter`, which writes them. Once anything
changes, items may come and go, so from then on every event is rewritten with the numbers that the client knows.
"""

from shims.apis.items.adapter import ItemAdapter, output_tokens
from shims.apis.items.item import Entry, Item, Kind
from shims.apis.items.writer import ItemWriter

__all__ = ["Entry", "Item", "ItemAdapter", "ItemWriter", "Kind", "output_tokens"]
