"""All that a tool's contracts decide. A call takes them once, so that a reload cannot change them under it."""

from dataclasses import dataclass, replace
from functools import cached_property

from proxy.settings import Settings, ToolSettings
from shims.contracts.fields import QUERY
from shims.http.bare import NO_VERSION
from shims.http.documents import Reader, Source
from shims.http.own_fields import stated_version
from shims.http.results import name_in
from shims.http.routing import Router
from shims.json import Raw


@dataclass(frozen=True, eq=False)
class Terms:
    source: Source
    reader: Reader  # what this pod reads, unless a request says otherwise
    with_envelopes: "Terms | None" = None  # for a call that speaks of them, where ENVELOPE leaves that open

    @classmethod
    def of(cls, tool: ToolSettings, pod: Settings) -> "Terms":
        is_open = tool.is_envelope_implied or tool.envelope in ("passthrough", "mcp")
        enveloped = cls.of(replace(tool, envelope="expect", is_envelope_implied=False), pod) if is_open else None
        return cls(tool.source, pod.reader_of(tool), enveloped)

    @property
    def versions(self) -> list[str]:
        """Those that the tool may write."""
        if contract := self.source.contract:
            return list(contract.names)
        declared = [version.name for version in self.source.envelopes.versions if version.declared]
        return [] if self.source.framing == "none" else declared

    @cached_property
    def moves_links(self) -> bool:
        """Whether a URL can differ between the tool's versions."""
        versions = self.source.contract.versions if self.source.contract else ()
        operations = [operation for version in versions for operation in (version.own, *version.routes)]
        return any(each.was or any(c.path[0] == QUERY for c in each.request.changes) for each in operations)

    @cached_property
    def router(self) -> Router:
        return Router(self.source)

    def version_stated_by(self, stated: Raw) -> str:
        """The version that a tool's own probe route names. Raises `ToolResponseError`."""
        contract = self.source.contract
        own = contract and contract.find(name_in(stated))
        return own.name if own else stated_version(stated, self.source.envelopes).name

    def version_of(self, reader: Reader) -> str:
        """In the same words as a translation's `source_version`."""
        if contract := self.source.contract:
            return contract.names[reader.rank]
        return NO_VERSION if self.source.framing == "none" else reader.version.name
