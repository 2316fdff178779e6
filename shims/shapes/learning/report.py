"""What has been learned of one tool, as a sidecar gives it and `derive --shapes` reads it."""

from typing import Literal

import msgspec

Kind = Literal["missing", "retyped", "status"]


class FieldReport(msgspec.Struct, omit_defaults=True):
    types: list[str]
    required: bool = False  # it was in each of the first answers
    opaque: bool = False  # nothing is known of what it holds


class Drift(msgspec.Struct, frozen=True):
    route: str
    path: str  # empty for the whole route: its `status`, or its format, which is `retyped`
    kind: Kind


class RouteReport(msgspec.Struct):
    route: str
    before: dict[str, FieldReport]  # by path
    after: dict[str, FieldReport] | None = None


class Report(msgspec.Struct, kw_only=True):
    format: Literal[1] = 1
    tool: str
    is_mcp: bool = msgspec.field(default=False, name="mcp")  # each route is the name of one of the server's tools
    contract: str | None = None  # the digest of the one in force
    drift: list[Drift] = []
    routes: list[RouteReport]
