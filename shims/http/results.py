"""A tool's result, or its error, in the reader's version. It is the same under every framing."""

from collections.abc import Collection

from shims.contracts import detection, engine
from shims.contracts.casts import NUMBER
from shims.contracts.chain import Chain
from shims.contracts.detection import Reading
from shims.contracts.fields import ERROR, STATUS, Fields, Node
from shims.contracts.lineage import Lineage
from shims.contracts.migration import Migration, Rules
from shims.contracts.model import Contract, Pages, Version
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http import links, reading
from shims.http.documents import Document, Payload, Reader, Scope, Source
from shims.json import Raw, exact
from shims.json.editing import NULL, Value, closed, type_of
from shims.json.paths import RESULT, Each, Path, show

_IN_DOUBT = Fault(
    ToolReason.AMBIGUOUS_PAYLOAD,
    "it was delivered, though its shape may contradict WRITER_VERSION; correct that, or set version_from",
)


def for_reader(document: Document, payload: Payload, source: Source, reader: Reader) -> Reading:
    """The source has a contract. Raises `ToolResponseError` and `JsonError`."""
    lineage = source.lineage(payload.way.steps)
    assert lineage
    if payload.later_pages:
        found = _joined(document, payload, source, reader.rank)
    else:
        found = in_version(document, payload, source, reader.rank)
    contract = lineage.contract
    if payload.failed:
        return found
    if contract.version_path and found.written != reader.rank:
        _restate(found, contract.version_path, contract.names[reader.rank])
    if lineage.pages and lineage.pages[0] <= reader.rank:
        _as_a_page(found, lineage, reader.rank, payload.way.offset)
    if lineage.links:
        links.relink_body(found, lineage, reader.rank, payload.way, writers_of(payload, source))
    return found


def in_version(document: Document, payload: Payload, source: Source, rank: int) -> Reading:
    """One body, by the contract's changes alone."""
    lineage, root = source.lineage(payload.way.steps), ERROR if payload.failed else RESULT
    assert lineage
    chain, roots = chain_of(lineage, payload), {root: document.fields[RESULT]}
    if STATUS in chain.roots:
        roots[STATUS] = Raw(b"%d" % payload.status)
    fields, rules = Fields(roots, (root,) if document.untyped else ()), _rules(lineage, payload, rank)
    if lineage.pages and not payload.failed and not document.untyped:
        is_a_page = min(writers_of(payload, source), default=-1) >= lineage.pages[0]
        _give_an_empty_page_its_list(fields, lineage.pages[1], is_a_page)
    stated = _stated(lineage.contract, fields, payload)
    if (written := stated.rank if stated else document.rank) is not None:
        return detection.read_as(chain, fields, written, rank, rules)
    return detection.detect(chain, fields, rank, rules, writers=writers_of(payload, source), declared=source.writer)


def status_alone(payload: Payload, source: Source, reader: Reader) -> tuple[int, Collection[int]]:
    """The reader's status for an answer whose body is not read, and the versions that the answer may be of."""
    lineage = source.lineage(payload.way.steps)
    assert lineage
    contract, fields = lineage.contract, Fields({STATUS: Raw(b"%d" % payload.status)})
    stated = contract.find(payload.stated or "")
    ranks = [stated.rank] if stated else range(len(contract.versions))
    if STATUS not in lineage.result.roots:
        return payload.status, ranks
    try:
        found = detection.detect(
            lineage.statuses, fields, reader.rank, ranks=ranks, writers=writers_of(payload, source)
        )
    except ToolResponseError:
        return payload.status, ranks
    return status_in(found) or payload.status, [stated.rank] if stated else found.possible


def chain_of(lineage: Lineage, payload: Payload) -> Chain:
    return lineage.error if payload.failed else lineage.result


def writers_of(payload: Payload, source: Source) -> Collection[int]:
    return payload.way.writers or (() if source.writer is None else (source.writer,))


def status_in(found: Reading) -> int | None:
    """If it has changed."""
    return int(bytes(found.fields.roots[STATUS])) if STATUS in found.changed and STATUS in found.fields.roots else None


def faults_of(found: Reading) -> list[Fault]:
    faults = [_IN_DOUBT] if found.is_in_doubt else []
    if found.converted:
        faults.append(Fault(ToolReason.VALUE_CONVERTED, f"values were converted, since {found.converted}"))
    return faults


def name_in(value: Value) -> str:
    return exact.text_in(closed(value)) if type_of(value) == "string" else bytes(closed(value)).decode()


def scope_of(payload: Payload, source: Source, rank: int | None, *, stays_in_its_format: bool = False) -> Scope:
    lineage = source.lineage(payload.way.steps)
    if lineage is None:
        return Scope(source.envelopes.result, rank, None, stays_in_its_format)
    return Scope(chain_of(lineage, payload), rank, lineage.contract.xml_root, stays_in_its_format)


def _give_an_empty_page_its_list(fields: Fields, pages: Pages, is_a_page: bool) -> None:
    """Go and protobuf's JSON leave an empty list out, and such a page would pass for an older version's answer."""
    has_a_mark = bool(fields.values(pages.next or pages.total or ()))
    for holder in fields.objects(pages.items[:-1]) if len(pages.items) > 1 else ():
        if (has_a_mark or (is_a_page and not holder)) and "array" not in map(type_of, holder.values()):
            holder.setdefault(str(pages.items[-1]), [])


def _rules(lineage: Lineage, payload: Payload, reader: int) -> Rules:
    if lineage.pages and reader < lineage.pages[0]:
        pages = lineage.pages[1]
        return Rules(asked=payload.way.asked, spent=[pages.next or pages.total or ()])
    return Rules(asked=payload.way.asked) if payload.way.asked else detection.PLAIN


def _stated(contract: Contract, fields: Fields, payload: Payload) -> Version | None:
    name, where = payload.stated, contract.version_header
    if contract.version_path:
        found = [each for each in fields.values(contract.version_path) if type_of(each) in ("string", "number")]
        name, where = name_in(found[0]) if found else None, show(contract.version_path)
    if not (name and name.strip()):
        return None
    if version := contract.find(name):
        return version
    known = ", ".join(contract.names)
    raise ToolResponseError(ToolReason.UNSUPPORTED_VERSION, f"{where} names a version that is not one of {known}")


def _restate(found: Reading, path: Path, name: str) -> None:
    """A number stays a number, where the reader's name is one."""

    def restated(value: Value) -> Value:
        if type_of(value) not in ("string", "number"):
            return value
        found.changed.add(RESULT)
        new = Raw(name) if NUMBER.fullmatch(name) and type_of(value) == "number" else Raw(exact.dumps(name))
        return value.holding(new) if isinstance(value, Node) else new

    found.fields.replace(path, lambda values: list(map(restated, values)))


def _joined(first: Document, payload: Payload, source: Source, reader: int) -> Reading:
    """The first page with the items of all, for a reader who knows of no pages."""
    lineage = source.lineage(payload.way.steps)
    assert lineage and lineage.pages
    rank, pages = lineage.pages
    found, each_item = in_version(first, payload, source, rank), (*pages.items, Each.ITEM)
    items = found.fields.values(each_item)
    for later in payload.later_pages:
        scope = scope_of(later, source, source.writer, stays_in_its_format=first.stays_in_its_format)
        page = in_version(reading.read_value(later, source, scope, []), later, source, rank)
        items = items + page.fields.values(each_item)
        found.losses |= page.losses
    found.fields.replace(pages.items, lambda _: [items])
    if pages.next:
        found.fields.replace(pages.next, lambda _: [NULL])
    found.fields.edited(())
    migration = Migration(_rules(lineage, payload, reader), found.changed | {RESULT}, found.losses)
    engine.migrate(lineage.result.between(rank, reader), found.fields, migration)
    found.changed = migration.changed
    return found


def _as_a_page(found: Reading, lineage: Lineage, reader: int, offset: int) -> None:
    """An older replica's whole list, for a reader who asked for it from an offset on."""
    assert lineage.pages
    rank, pages = lineage.pages
    if pages.total is None:
        return
    fields = found.fields
    items, total = (lineage.result.path_in(path, rank, reader) for path in (pages.items, pages.total))
    has_a_total = any(type_of(each) != "null" for each in fields.values(total))
    if not fields.values(items) or (found.written >= rank and (has_a_total or offset)):
        return
    whole = fields.values((*items, Each.ITEM))
    fields.replace(items, lambda _: [whole[offset:]])
    fields.edited(())
    for end in range(2, len(total)):  # the objects on the way to the total may be new too
        for holder in fields.objects(total[: end - 1]):
            holder.setdefault(str(total[end - 1]), {})
    for holder in fields.objects(total[:-1]):
        holder[str(total[-1])] = Raw(b"%d" % len(whole))
    found.changed.add(RESULT)
