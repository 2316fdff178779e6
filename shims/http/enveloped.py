"""A tool's output on its way to a reader that wants an envelope: the tool's own, or one that is added."""

import contextlib
from collections.abc import Iterable

from msgspec import Struct, structs

from shims.contracts import detection, engine
from shims.contracts.detection import Reading
from shims.contracts.fields import Fields, Object
from shims.contracts.migration import Losses, Migration
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import own_fields, reading, results
from shims.http.documents import Document, Envelope, Payload, Reader, Scope, Source, Translation, dropped
from shims.http.envelope.versions import VERSION_FIELD, Envelopes, EnvelopeVersion
from shims.http.formats import FORMATS, xml_text
from shims.json import JsonError, Raw, exact
from shims.json.editing import NULL, Value, closed
from shims.json.paths import RESULT


def expect(payload: Payload, source: Source, reader: Reader) -> Translation:
    """The tool writes an envelope."""
    faults: list[Fault] = []
    document = reading.read_envelope(payload, source, faults)
    names, envelopes = set(document.fields), source.envelopes
    stated = own_fields.take_version(document, envelopes, faults)
    version = stated or source.version or envelopes["v2.1" if document.fields.get("state", NULL) != NULL else "v2.0"]
    job = _Job(payload, source, reader, document, faults, names)
    found = None
    if stated is None and envelopes.is_extended and not job.has_failed(version):
        found = job.detect(document.fields, version, envelopes.versions)
        if found and own_fields.can_be(document.fields, envelopes.versions[found.written]):
            version = envelopes.versions[found.written]
        else:
            found = None
    if stated is None and version.rank > 0:
        document.plain = False
    own_fields.settle(document, version, envelopes, faults, is_known=bool(stated or source.version))
    return job.deliver(version, found)


def wrap(payload: Payload, source: Source, reader: Reader) -> Translation:
    """The tool's whole body is the result. Unless something tells its version, it is taken to be the reader's."""
    faults: list[Fault] = []
    envelopes, contract = source.envelopes, source.contract
    lineage = source.lineage(payload.way.steps)
    own = lineage.result if lineage else None
    scope = Scope(envelopes.result, source.version_rank, contract.xml_root if contract else None)
    has_own_messages = own is not None and any(part.tool_message for part in own.parts)
    if own and has_own_messages:
        scope = structs.replace(scope, chain=own, rank=source.writer)
    document = reading.read_value(payload, source, scope, faults)
    result, rank = closed(document.fields[RESULT]), document.rank
    job = _Job(payload, source, reader, document, faults, own_rank=rank if has_own_messages else None)
    version, found = source.version or reader.version, None
    if rank is not None and not has_own_messages:
        version = envelopes.versions[rank]
    elif envelopes.is_extended:
        for name in dict.fromkeys(each.layout.result for each in (version, *envelopes.versions)):
            alike = (each for each in envelopes.versions if each.layout.result == name)
            found = found or job.detect({name: result}, version, alike)
        version = envelopes.versions[found.written] if found else version
    document.fields = _enclosed(result, version)
    if version.layout.code:
        document.fields[version.layout.code] = version.completed.code
    return job.deliver(version, found)


def error_envelope(
    fault: Fault, tool: str, excerpt: str | None, reader: Reader, body: str | None = None, ran: bool = False
) -> bytes:
    """`body` is the whole of what a tool said with its HTTP error. `ran` says that the tool has run the call."""
    error = {"code": fault.reason.code, "message": fault.message, "tool": tool, "excerpt": excerpt, "body": body}
    texts = {key: text for key, text in error.items() if text is not None}
    if reader.format == "xml" and reader.reads_elements:  # the report must be written, whatever it quotes
        texts = {key: xml_text.UNWRITABLE.sub("\ufffd", text) for key, text in texts.items()}
    result = exact.dumps({"error": {**texts, **({"ran": True} if ran else {})}})
    status = reader.version.error
    envelope = Envelope(status.word, Raw(result), status.code, is_error=True)
    return FORMATS[reader.format].codec.write_envelope(envelope, reader, set())


def _enclosed(result: Value, version: EnvelopeVersion) -> Object:
    return {version.layout.result: result, version.layout.status: version.completed.word}


class _Job(Struct):
    payload: Payload
    source: Source
    reader: Reader
    document: Document
    faults: list[Fault]
    names: set[str] | None = None  # the fields that the tool's envelope had
    own_rank: int | None = None  # the tool's own version, if the format has settled it

    def has_failed(self, version: EnvelopeVersion) -> bool:
        status = self.document.fields.get(version.layout.status)
        is_word = type(status) is Raw and len(status) < 100
        return self.payload.failed or (is_word and self.source.envelopes.is_failure(bytes(status or b""), version.rank))

    def detect(self, roots: Object, likeliest: EnvelopeVersion, among: Iterable[EnvelopeVersion]) -> Reading | None:
        """None where the shape does not settle the version, and the likeliest has to do."""
        source, ranks = self.source, [each.rank for each in among if each.declared]
        writers = () if source.version is None else (source.version.rank,)
        with contextlib.suppress(JsonError):
            try:
                chain, fields, reader = source.envelopes.result, self._tree(roots), self.reader.version.rank
                return detection.detect(chain, fields, reader, ranks=ranks, writers=writers, likeliest=likeliest.rank)
            except ToolResponseError as error:
                if error.fault.reason is ToolReason.VALUE_LOST:
                    raise
        return None

    def deliver(self, version: EnvelopeVersion, found: Reading | None) -> Translation:
        """The document's fields have the names of `version`. `found` has the result for the reader already."""
        document, reader, row = self.document, self.reader, FORMATS[self.reader.format]
        has_failed, source_version, own = self.has_failed(version), version.name, None
        fields, is_changed = self._in_readers_version(version, found, has_failed)
        if (contract := self.source.contract) is not None:
            source_version = contract.names[reader.rank]
            if not has_failed:
                name = reader.version.layout.result
                result = structs.replace(document, fields={RESULT: fields[name]}, rank=self.own_rank)
                self._note(own := results.for_reader(result, self.payload, self.source, reader))
                if RESULT in own.changed or document.untyped:
                    fields[name] = own.fields.roots[RESULT]
                is_changed, source_version = is_changed or RESULT in own.changed, contract.names[own.written]
        body = self.payload.data
        if is_changed or self.faults or not self._is_compliant():
            envelope = _envelope(fields, self.source.envelopes, reader, document.losses)
            body = row.codec.write_envelope(envelope, reader, document.losses)
            is_xml_again = reader.reads_elements and document.format == reader.format
            self.faults += dropped(document.losses | document.markup if is_xml_again else document.losses)
        faults = tuple(self.faults)
        translation = Translation(body, row.media_types[0], document.format, source_version, faults, row.name)
        translation.is_success = not has_failed
        if own:
            translation.status, translation.possible = results.status_in(own), own.possible
        return translation

    def _in_readers_version(
        self, version: EnvelopeVersion, found: Reading | None, has_failed: bool
    ) -> tuple[Object, bool]:
        document, target, chain = self.document, self.reader.version, self.source.envelopes.result
        roots, is_changed = document.fields, version.rank != target.rank
        if not (is_changed or found or chain.has_schemas):
            return roots, False
        if target.layout.code and not version.layout.code:  # until now it was an unknown field, which may hold anything
            code = roots.get("result_code")
            if code is not None and not own_fields.is_int32(code) and roots.pop("result_code") != NULL:
                document.losses.add("result_code is not a 32-bit integer")
        if chain.has_schemas and not (found or has_failed):
            self._note(read := detection.read_as(chain, self._tree(roots), version.rank, target.rank))
            return read.fields.roots, is_changed
        fields, migration = self._tree(roots | {version.layout.result: NULL} if found else roots), Migration()
        engine.migrate(chain.between(version.rank, target.rank), fields, migration)
        document.losses |= migration.losses
        if found:  # it also has what a change has taken out of the result
            self._note(found)
            result = {target.layout.result: found.fields.roots[target.layout.result]}
            return found.fields.roots | fields.roots | result, is_changed or bool(found.changed)
        return fields.roots, is_changed

    def _tree(self, roots: Object) -> Fields:
        envelopes = self.source.envelopes
        return Fields(roots, (*roots, *envelopes.result.roots) if self.document.untyped else ())

    def _note(self, result: Reading) -> None:
        self.faults += results.faults_of(result)
        self.document.losses |= result.losses

    def _is_compliant(self) -> bool:
        """Whether a payload of the reader's version can be forwarded as it came."""
        document, reader, names, version = self.document, self.reader, self.names, self.reader.version
        if names is None or document.format != reader.format:
            return False
        wants_elements = reader.reads_elements and reader.format == "xml"
        if document.holds_json if wants_elements else not document.plain:
            return False
        if reader.strict:
            return not document.losses and names - version.layout.defined <= (
                {VERSION_FIELD} if version.rank else set()
            )
        return not (version.rank and FORMATS[reader.format].needs_aliases) or names.issuperset(
            version.layout.status_names
        )


def _envelope(fields: Object, envelopes: Envelopes, reader: Reader, losses: Losses) -> Envelope:
    version, layout = reader.version, reader.version.layout
    extras = {name: closed(value) for name, value in fields.items()}
    status, result = extras.pop(layout.status), extras.pop(layout.result)
    code = extras.pop(layout.code, None) or envelopes.default_code(bytes(status), version.rank) if layout.code else None
    for name in list(extras):
        if name in layout.status_names or (reader.strict and name not in layout.defined):
            losses.add(f"{version.name} does not define {name if name in envelopes.own_names else 'one of the fields'}")
            del extras[name]
    return Envelope(status, result, code, extras)
