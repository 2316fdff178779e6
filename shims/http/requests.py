"""A request on its way to a tool: from the caller's version and format to the forms that the tool's replicas take."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from msgspec import Struct, field, structs

from shims.contracts import fleet, validation
from shims.contracts.chain import Chain
from shims.contracts.changes import Change, Fixed, Move
from shims.contracts.fields import HEADER, INPUT, METHODS_WITHOUT_A_BODY, QUERY, TARGET, Fields, Node, Target
from shims.contracts.lineage import Lineage
from shims.contracts.migration import Losses, Rules
from shims.contracts.planning import Form, Plan
from shims.encoding import CHARSET
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import forms, request_bodies
from shims.http.documents import Reader, Scope, Source, Steps
from shims.http.formats import FORMATS, JSON, format_of, media_type_of
from shims.http.request_bodies import Body
from shims.json import JsonError, Raw, RepeatedKeyError, exact, paths
from shims.json.editing import NULL, closed, type_of
from shims.json.paths import Each, Path

_METHODS_WITH_A_BODY = ("POST", "PUT", "PATCH")
_OUR_XML_ROOT = re.compile(rb"<(?:[\w.-]+:)?request[\s/>]")  # as INPUT_FORMAT=xml writes it
_NOT_IN_A_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]|^[ \t]|[ \t]$")

Pairs = tuple[tuple[str, str], ...]


class Request(Struct, frozen=True):
    """In a request for the tool, `headers` and `body` are None where they stay as they came."""

    method: str
    path: str = ""  # below the tool's name, as it was encoded
    query: str = ""
    headers: Pairs | None = None  # only those that a contract names, in lower case
    body: bytes | None = None  # None if it has not been read
    content_type: str = ""


class Needs(Struct, frozen=True):
    """What has to be read of a call's request."""

    head: bool = False
    body: bool = False
    protobuf: bool = False  # only a body in protobuf, since the tool reads another message
    header_names: frozenset[str] = frozenset()
    runs_code: bool = False
    is_only_moved: bool = False  # its forms differ in nothing but their method and path
    may_be_refused: bool = False  # so its body is worth holding


class Options(Struct, frozen=True):
    page: Raw | None = None  # the cursor or offset of a later page, to be asked for
    rank: int | None = None  # the one version to send it in
    is_partial: bool = False  # more of its body is to come, so it gets no default and no check by a schema


class Sending(Struct):
    """Each form has the ranks of the versions that it is for, and the reader's own is first."""

    forms: list[tuple[Request, frozenset[int]]]
    are_tried: bool = False  # a refusal of one leads to another
    has_lost_forms: bool = False
    asked: Mapping[Path, Raw] = field(default_factory=dict)
    offset: int = 0
    faults: tuple[Fault, ...] = ()
    format: str = ""  # that the body came in, if it was read

    def preferred(self, accepted: Collection[int]) -> tuple[Request, frozenset[int]]:
        """The form of a version in `accepted`, or else the reader's."""
        return next((form for form in self.forms if not form[1].isdisjoint(accepted)), self.forms[0])


def lineage_of(source: Source, reader: Reader, method: str, path: str, query: str = "") -> Lineage | None:
    if source.contract_file is None:
        return None
    lineages = source.contract_file.lineages
    if not lineages.has_routes:
        return lineages.of_any_call
    roots = {QUERY: forms.Form(query).value} if lineages.reads_queries else {}
    return lineages.follow(Fields(roots, (QUERY,), Target(method, path)), reader.rank)


def needs_of(source: Source, reader: Reader, lineage: Lineage | None) -> Needs:
    changes: list[Change] = []
    legs = _legs(source, reader, lineage)
    for each, start, writer in legs:
        chain = each.request
        if writer is not None:
            changes += chain.between(start, writer)
        elif fleet.needs_other_forms(each, start):
            changes += chain.changes
        changes += (change for change in chain.changes if change.keep)
    touched = [path for change in changes for path in change.paths]
    touched += [path for _, path in lineage.asked] if lineage else []
    touched += [lineage.pages[1].send] if lineage and lineage.pages else []
    may_lose_it = bool(lineage and lineage.may_lose_its_body) and any(isinstance(each, Move) for each in changes)
    has_schemas = any(each.request.has_schemas for each, _, _ in legs)
    body = bool(source.input_format) or has_schemas or may_lose_it or any(path[0] == INPUT for path in touched)
    protobuf = any(_has_another_message(each.request, start, writer) for each, start, writer in legs)
    return Needs(
        head=bool(touched) or body,
        body=body,
        protobuf=protobuf,
        header_names=frozenset(name for each, _, _ in legs for name in each.header_names),
        runs_code=any(each.request.runs_code for each, _, _ in legs),
        is_only_moved=set(touched) == {(TARGET,)} and not (body or protobuf),
        may_be_refused=bool(
            lineage and source.writer is None and touched and (lineage.contract.refusals or lineage.pages)
        ),
    )


def plan(
    request: Request, source: Source, reader: Reader, steps: Steps | None, options: Options | None = None
) -> Sending:
    """Raises `ToolResponseError`, which is `bad_request`."""
    try:
        return _Planner(request, source, reader, source.lineage(steps), options or Options()).sending()
    except (JsonError, ToolResponseError) as error:
        message = error.message if isinstance(error, ToolResponseError) else error
        raise ToolResponseError(ToolReason.BAD_REQUEST, f"the request cannot be given to the tool: {message}") from None


def member_as_text(body: bytes, path: str) -> bytes:
    """What a path such as `input.query` leads to: a string's text, or another value's JSON."""
    try:
        exact.check(body)
        found = Fields({INPUT: Raw(body.strip())}).values(paths.parse(path))
    except JsonError as error:
        raise ToolResponseError(
            ToolReason.BAD_REQUEST, f"{path} is needed, but the request is not JSON: {error}"
        ) from None
    if not found or found[0] == NULL:
        raise ToolResponseError(ToolReason.BAD_REQUEST, f"the request has no {path}")
    return exact.encode(exact.text_in(found[0])) if type_of(found[0]) == "string" else bytes(found[0])


def _legs(source: Source, reader: Reader, lineage: Lineage | None) -> list[tuple[Lineage, int, int | None]]:
    """The contracts that a request goes through, each with the caller's rank in it, and the tool's if that is set."""
    legs = []
    of_envelopes = source.envelopes.lineages.of_any_call
    if source.framing != "none" and (of_envelopes.request.reads_body or of_envelopes.request.has_messages):
        legs.append((of_envelopes, reader.version.rank, source.version_rank))
    return [*legs, (lineage, reader.rank, source.writer)] if lineage else legs


def _has_another_message(chain: Chain, start: int, end: int | None) -> bool:
    """Whether the tool reads another protobuf message than the caller writes."""
    return chain.parts[start].reader_message not in (None, chain.parts[start if end is None else end].tool_message)


class _Planner:
    def __init__(
        self, request: Request, source: Source, reader: Reader, lineage: Lineage | None, options: Options
    ) -> None:
        self._request, self._lineage, self._options = request, lineage, options
        self._legs, self._wanted = _legs(source, reader, lineage), FORMATS.get(source.input_format or "")
        self._changes = [change for each, _, _ in self._legs for change in each.request.changes]
        self._query = forms.Form(request.query, self._changes)
        # Protobuf's messages are those of the first contract that names any.
        self._typed = next((leg for leg in self._legs if leg[0].request.has_messages), None)
        chain, rank = (self._typed[0].request, self._typed[1]) if self._typed else (source.envelopes.request, 0)
        may_have_our_root = self._wanted or any(each.contract.is_of_envelopes for each, _, _ in self._legs)
        has_our_root = may_have_our_root and _OUR_XML_ROOT.search((request.body or b"")[:1024])
        xml_root = "request" if has_our_root else lineage.contract.xml_root if lineage else None
        self._scope = Scope(chain, rank, xml_root, stays_in_its_format=self._wanted in (None, FORMATS["xml"]))
        self._body = self._read()

    def sending(self) -> Sending:
        try:
            return self._sending()
        except RepeatedKeyError:
            # Servers differ on which of the two counts, but that matters only where the key itself is looked at.
            keys = [each.request.keys for each, _, _ in self._legs]
            if self._wanted or not self._body or None in keys:
                raise
            named = set[object]().union(*filter(None, keys))
            named |= {step for _, path in self._lineage.asked for step in path} if self._lineage else set()
            self._body = request_bodies.with_keys_numbered(self._body, named) or self._body
            return self._sending()

    def _sending(self) -> Sending:
        request, body = self._request, self._body
        roots = {QUERY: self._query.value, HEADER: forms.object_of(request.headers or ())}
        untyped = (QUERY, HEADER, INPUT) if body and body.untyped else (QUERY, HEADER)
        fields = Fields(roots | ({INPUT: body.value} if body else {}), untyped, Target(request.method, request.path))
        sending, changed = Sending([], format=body.format if body else ""), frozenset[str]()
        chosen = [(Form(0, fields), frozenset[int]())]
        for lineage, start, writer in self._legs:
            before = chosen[0][0]
            changed |= before.changed
            plan = self._plan(lineage, before.fields, start)
            if lineage is self._lineage:
                writer = self._options.rank if writer is None else writer
                sending.asked, sending.offset = plan.asked(), self._page(plan)
            choice = fleet.choose(plan, writer)
            chosen, sending.are_tried, sending.has_lost_forms = choice.forms, choice.are_tried, choice.has_lost_forms
        self._encode_all(
            sending, [(structs.replace(form, changed=form.changed | changed), ranks) for form, ranks in chosen]
        )
        return sending

    def _read(self) -> Body | None:
        request = self._request
        is_needed = self._wanted is not None and request.method in _METHODS_WITH_A_BODY
        if request.body is None or not (request.body or is_needed):
            return None
        has_changes = any(INPUT in each.request.roots or each.request.has_schemas for each, _, _ in self._legs)
        given = format_of(request.content_type)
        stays_binary = given is not None and given.is_binary and self._wanted in (None, given)
        if stays_binary and not (has_changes or self._has_another_message):
            return None
        if request_bodies.is_closed(request.content_type) and not self._wanted:
            if any(INPUT in each.request.roots for each, _, _ in self._legs):
                message = "no contract can change the fields of its media type, and this one has to"
                raise ToolResponseError(ToolReason.BAD_REQUEST, message)
            return None
        must_parse = self._wanted is not None
        return request_bodies.read(
            request.body, request.content_type, self._scope, self._changes, must_parse=must_parse
        )

    @property
    def _has_another_message(self) -> bool:
        return self._typed is not None and _has_another_message(self._typed[0].request, *self._typed[1:])

    def _plan(self, lineage: Lineage, fields: Fields, start: int) -> Plan:
        body, chain = self._body, lineage.request
        is_patch, is_partial = self._request.method == "PATCH" or lineage.may_be_a_patch, self._options.is_partial
        is_unread = body is None and self._request.body != b""  # an upload, say, which gets no default either
        rules = Rules(
            is_request=True,
            is_patch=is_patch or is_partial or is_unread,
            is_merged="merge-patch" in media_type_of(self._request.content_type),
            whole=body.json_fields if body and not is_patch else (),
        )
        if body and chain.has_schemas and not is_partial:
            lines = (
                [Fields({INPUT: line}) for line in fields.copy().values((INPUT, Each.ITEM))]
                if body.is_by_line
                else [fields]
            )
            for each in lines:
                retyped = validation.conform(chain, each, start, rules, converts=False)
                if retyped and retyped.rank == start and self._wanted:
                    fields = retyped.fields
        return Plan(lineage, lineage.request_by_line if body and body.is_by_line else chain, fields, start, rules)

    def _page(self, plan: Plan) -> int:
        """Gives the plan what a paged list adds to it, and returns the offset that is asked for."""
        if plan.lineage.pages is None:
            return 0
        (rank, pages), later = plan.lineage.pages, self._options.page
        form = plan.form(rank)
        if not isinstance(form.fields.target, Target) or form.fields.target.method != "GET":
            return 0
        given = [later] if later is not None else [] if form.problem else form.fields.values(pages.send)
        text = next((text for _, text in forms.pairs_in({"": given[0]})), "") if given else ""
        is_an_offset = pages.total is not None and text.isascii() and text.isdigit() and len(text) < 20
        if later is not None:
            plan.extra = rank, Fixed(pages.send, later, sets=True, overwrites=True)
        elif plan.reader >= rank:  # an older replica gives all, and only an offset can be found in that
            plan.extra = rank, Fixed(pages.send, None, sets=False, overwrites=is_an_offset or not text)
        return int(text) if is_an_offset else 0

    def _encode_all(self, sending: Sending, chosen: list[tuple[Form, frozenset[int]]]) -> None:
        """A form that cannot be written is left out, and those that are written alike are one."""
        encoded: dict[Request, frozenset[int]] = {}
        failure = None
        for form, ranks in chosen:
            try:
                request = self._encoded(form)
            except ToolResponseError as error:
                failure, sending.has_lost_forms = failure or error, True
            else:
                encoded[request] = encoded.get(request, frozenset()) | ranks
        if failure and not encoded:
            raise failure
        sending.forms = list(encoded.items())
        sending.are_tried &= len(encoded) > 1 or sending.has_lost_forms
        if self._body and any(request.body is not None for request in encoded):
            sending.faults = tuple(replace(fault, in_request=True) for fault in self._body.faults)

    def _encoded(self, form: Form) -> Request:
        request, roots, target = self._request, form.fields.roots, form.fields.target
        assert isinstance(target, Target)
        query = self._query.written(roots[QUERY]) if QUERY in form.changed else request.query
        headers = tuple(forms.pairs_in(roots[HEADER])) if HEADER in form.changed else None
        if any(_NOT_IN_A_HEADER.search(value) for _, value in headers or ()):
            raise ToolResponseError(ToolReason.VALUE_LOST, "a header cannot hold control characters or outer spaces")
        body, content_type = self._encoded_body(form, target.method)
        is_the_same = body == request.body and content_type == request.content_type
        headers = None if headers is not None and sorted(headers) == sorted(request.headers or ()) else headers
        return Request(target.method, target.path, query, headers, None if is_the_same else body, content_type)

    def _encoded_body(self, form: Form, method: str) -> tuple[bytes | None, str]:
        request, body, value = self._request, self._body, form.fields.roots.get(INPUT)
        if body is None and value is not None and request.body != b"":
            if bytes(closed(value)) != b"{}":
                raise ToolResponseError(ToolReason.VALUE_LOST, "a value cannot move into a body that holds no fields")
            value = None
        took_a_body = request.method not in METHODS_WITHOUT_A_BODY
        if method in METHODS_WITHOUT_A_BODY and (took_a_body or INPUT in form.changed):
            is_empty = request.body in (b"", None) if value is None else bytes(closed(value)) in (b"{}", b'""')
            if is_empty:
                return b"", ""
            if took_a_body:
                raise ToolResponseError(ToolReason.VALUE_LOST, f"a {method} has no body for the rest of the input")
        if value is None and request.body == b"" and not took_a_body and method in _METHODS_WITH_A_BODY:
            takes_input = self._lineage is not None and INPUT in self._lineage.request.roots
            return (b"{}", JSON.media_types[0]) if takes_input else (request.body, request.content_type)
        needs_writing = INPUT in form.changed or (body and body.format == "protobuf" and self._has_another_message)
        is_converted = self._wanted and body and (body.format != self._wanted.name or body.faults)
        if value is None or not (needs_writing or is_converted):
            return request.body, self._wanted.media_types[0] if self._wanted and body else request.content_type
        losses: Losses = set(body.losses) if body else set()
        if body and body.write and self._wanted in (None, FORMATS.get(body.format)):
            data = body.write(value, losses)
        else:
            row = self._wanted or FORMATS.get(body.format if body else "") or JSON
            data = request_bodies.written_as(
                row, self._with_types(form), structs.replace(self._scope, rank=self._message_rank(form)), losses
            )
        if losses:
            raise ToolResponseError(ToolReason.VALUE_LOST, f"it would lose a value: {'; '.join(sorted(losses))}")
        if self._wanted or body is None:
            return data, (self._wanted or JSON).media_types[0]
        return data, CHARSET.sub(r"\1utf-8", request.content_type) if body.faults else request.content_type

    def _with_types(self, form: Form) -> object:
        """A body that had no types gets those of its version's schema."""
        value, part = form.fields.roots[INPUT], self._legs[-1][0].request.parts[form.rank] if self._legs else None
        if part and part.schema and INPUT in form.fields.untyped and not isinstance(value, Node):
            return validation.checked(part, value, "the tool", untyped=True, converts=False)[0]
        return value

    def _message_rank(self, form: Form) -> int:
        if self._typed is None:
            return 0
        lineage, start, writer = self._typed
        return form.rank if lineage is self._legs[-1][0] else start if writer is None else writer
