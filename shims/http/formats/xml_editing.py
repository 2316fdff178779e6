"""XML that is migrated and stays XML. Its elements are the nodes of the tree that the changes edit.

Afterwards the edits are made on a copy of the document. So what no change has touched keeps its namespaces,
attributes, order, mixed text, comments and CDATA, and an element that moves takes them along.
"""

import copy
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from lxml import etree

from shims.contracts.fields import Node, Opened
from shims.contracts.migration import Losses
from shims.encoding import DECLARED
from shims.faults import Fault, ToolReason, ToolResponseError
from shims.http.documents import Document
from shims.http.formats import xml_elements, xml_parsing, xml_text, xml_writing
from shims.http.formats.xml_elements import ElementReader, local_name
from shims.http.formats.xml_parsing import Element, Parsed
from shims.http.formats.xml_text import SPACE, TEXT, XSI
from shims.json import Raw, exact
from shims.json.editing import Value, closed, type_of
from shims.json.paths import RESULT

_NIL = f"{{{XSI}}}nil"
_WHOLE, _DOCUMENT = "", "#document"

Twins = dict[Element, Element]  # each element of the document as it came, and the same one in a copy


def read_document(data: bytes, xml_root: str | None, faults: list[Fault] | None) -> Document:
    """It has the values that `xml_elements.read_document` gives."""
    parsed = xml_parsing.parse(data, faults, keeps_cdata=True)
    name = local_name(parsed.root.tag)
    node = XmlNode(parsed, parsed.root, _WHOLE if name == xml_root else _DOCUMENT)
    return Document("xml", {RESULT: node}, untyped=True, edited=functools.partial(_edited, node, data, xml_root))


class XmlNode(Node):
    """An element, or as its `part` says: the document around it, its text, or the attribute of that full name."""

    def __init__(self, parsed: Parsed, element: Element, part: str = _WHOLE, *, is_duplicate: bool = False) -> None:
        self.parsed, self.element, self.part, self.is_duplicate = parsed, element, part, is_duplicate
        self.new: Raw | None = None  # a value that a change has given it

    @property
    def type(self) -> str:
        if self.new is not None or self.part == TEXT:
            return type_of(self.closed())
        if self.part != _WHOLE:
            return "object" if self.part == _DOCUMENT else "string"
        if self._attributes or (self._children and not self._has_text):
            return "object"
        return "null" if xml_elements.is_nil(self.element) else "string"

    def closed(self) -> Raw:
        if self.new is not None:
            return self.new
        element = self.element
        if self.part not in (_WHOLE, _DOCUMENT, TEXT):
            return self.parsed.restored(Raw(exact.dumps(element.get(self.part))))
        if len(element) and next(element.iter(etree.Comment, etree.ProcessingInstruction), None) is not None:
            xml_elements.drop_comments(element := copy.deepcopy(element))
        key = xml_text.key_for(local_name(element.tag)) if self.part == _DOCUMENT else None
        value = self.parsed.restored(ElementReader().json_of(element, key))
        return exact.members(bytes(value))[TEXT] if self.part == TEXT else value

    def opened(self) -> Opened | Node:
        """An empty element is opened too, since it is also how XML writes an object with no members."""
        if self.new is not None or self.part not in (_WHOLE, _DOCUMENT):
            return self
        members, element = Opened(), self.element
        members.node = self
        if self.part == _DOCUMENT:
            members[xml_text.key_for(local_name(element.tag))] = self._for(_WHOLE)
            return members
        members.update((key, self._for(name)) for key, name in self._attributes.items())
        if self._has_text or xml_elements.is_nil(element):
            if not members:
                return self
            members[TEXT] = self._for(TEXT)
            return members
        for key, children in _grouped(element).items():
            nodes = [XmlNode(self.parsed, child, is_duplicate=self.is_duplicate) for child in children]
            members[key] = nodes if nodes[1:] else nodes[0]
        return members

    def holding(self, value: Value) -> Value:
        if type(value) is not Raw or type_of(value) in ("object", "array") or self.part == _DOCUMENT:
            return value
        node = self._for(self.part)
        node.new = value
        return node

    def duplicate(self) -> "XmlNode":
        node = copy.copy(self)
        node.is_duplicate = True
        return node

    def _for(self, part: str) -> "XmlNode":
        return XmlNode(self.parsed, self.element, part, is_duplicate=self.is_duplicate)

    @property
    def _attributes(self) -> dict[str, str]:
        return xml_elements.attribute_names(self.element, with_type=True) if self.element.keys() else {}

    @property
    def _children(self) -> bool:
        return next(self.element.iterchildren(etree.Element), None) is not None

    @property
    def _has_text(self) -> bool:
        return bool(xml_elements.own_text(self.element).strip(SPACE))


def _grouped(parent: Element) -> dict[str, list[Element]]:
    groups: dict[str, list[Element]] = {}
    for child in parent.iterchildren(etree.Element):
        groups.setdefault(str(child.tag), []).append(child)
    return dict(zip(xml_elements.keys_of(parent, list(groups)), groups.values(), strict=True))


def _edited(came: XmlNode, data: bytes, xml_root: str | None, value: Value, losses: Losses) -> bytes:
    """The document `data`, with `value` in place of what it had. Raises `ToolResponseError`."""
    parsed, key, value = came.parsed, xml_root, _plain(value)
    if came.part == _DOCUMENT and (key := xml_writing.only_key(value)):
        value = value[key]
    elif came.part == _DOCUMENT and (key := _key_of_the_root(value, parsed.root)):
        losses.add("a field has no place beside the document's root element, unless xml_root names that")
        value = value[key]
    editor = _Editor(losses, _copy_of(parsed.root))
    holder = etree.Element("holder")
    root, twins = editor.element_for(key or xml_root or "response", _plain(value), holder, editor.twins)
    editor.fill(root, _plain(value), twins)
    head = DECLARED.sub(rb"\1UTF-8", xml_parsing.before_the_root(data).lstrip(), 1)
    after = [b"\n" + etree.tostring(each, encoding="utf-8", with_tail=False) for each in parsed.root.itersiblings()]
    body = parsed.restored_markup(etree.tostring(root, encoding="utf-8", with_tail=False))
    return b"".join([head, body, *after, data[len(data.rstrip()) :]])


@dataclass(slots=True)
class _Editor:
    losses: Losses
    twins: Twins
    _used: set[Element] = field(default_factory=set)  # of the copies

    def element_for(
        self, key: str, value: Any, parent: Element, twins: Twins, like: Element | None = None
    ) -> tuple[Element, Twins]:
        """The value's own element if it has one, under its new name.

        Otherwise it is a new one at the end of `parent`, in the namespace of `like`, or else of `parent`.
        """
        node = _node_of(value)
        if node is None or node.part != _WHOLE:
            namespace = etree.QName(parent if like is None else like).namespace
            return etree.SubElement(parent, etree.QName(namespace, xml_text.name_for(key))), twins
        twin = twins.get(node.element)
        if twin is None or twin in self._used or (node.is_duplicate and twins is self.twins):
            twin = (twins := _copy_of(node.element))[node.element]
        self._used.add(twin)
        if key.rpartition("}")[2].rpartition(":")[2] != xml_text.key_for(local_name(twin.tag)) != key:
            twin.tag = etree.QName(etree.QName(twin).namespace, xml_text.name_for(key)).text
        return twin, twins

    def fill(self, element: Element, value: Any, twins: Twins) -> None:
        if isinstance(value, XmlNode) and value.part == _WHOLE and value.new is None:
            return None
        if isinstance(value, list):
            value = {xml_writing.ITEM: value} if value else {}
        if not isinstance(value, dict):
            return _set_text(element, value)
        node = _node_of(value)
        content = _set_attributes(element, node, {key: _plain(member) for key, member in value.items()})
        has_text = TEXT in content and not isinstance(content[TEXT], dict | list)
        text = content.pop(TEXT) if has_text else ""
        if not has_text and not (node and (node._has_text or xml_elements.is_nil(node.element))):
            return self._set_children(element, content, twins)
        if content:
            raise ToolResponseError(ToolReason.CONFLICTING_FIELDS, "an element that holds text cannot be given a field")
        is_untouched = (
            isinstance(text, XmlNode) and node and (text.element, text.part, text.new) == (node.element, TEXT, None)
        )
        return None if is_untouched else _set_text(element, text)

    def _set_children(self, parent: Element, members: dict[str, Any], twins: Twins) -> None:
        """An element that is new here takes the place of the one that it was made from, or follows the one before."""
        had, placed, last = _grouped(parent), [], None
        there = {child for children in had.values() for child in children}
        for key, member in members.items():
            if member == []:
                self.losses.add(xml_writing.EMPTY_ARRAY)
            for number, value in enumerate(map(_plain, member) if isinstance(member, list) else [member]):
                like = had[key][0] if key in had else _model_for(value, parent, last)
                child, its_twins = self.element_for(key, value, parent, twins, like)
                if child not in there:
                    origin = _origin_in(parent, value, twins)
                    origin = had[key][0] if origin is None and not number and key in had else origin
                    _place(child, parent, origin if origin is not None and origin.getparent() is parent else None, last)
                placed.append((last := child, value, its_twins))
        for child in there.difference(child for child, _, _ in placed):
            if child.getparent() is parent:
                _detach(child)
        for child, value, its_twins in placed:
            self.fill(child, value, its_twins)


def _plain(value: Any) -> Any:
    """JSON text as Python's values, and the document as an object that has the root."""
    if type(value) is Raw or (isinstance(value, Node) and not isinstance(value, XmlNode)):  # one from the query
        return xml_writing.loaded(closed(value))
    node = _node_of(value)
    if node and node.part == _DOCUMENT:
        return dict(value if isinstance(value, dict) else value.opened())
    return value


def _key_of_the_root(value: Any, root: Element) -> str | None:
    nodes = ((key, _node_of(member)) for key, member in (value.items() if isinstance(value, dict) else ()))
    return next((key for key, node in nodes if node and node.element is root and node.part == _WHOLE), None)


def _node_of(value: Any) -> XmlNode | None:
    node = value.node if type(value) is Opened else value
    return node if isinstance(node, XmlNode) else None


def _copy_of(element: Element) -> Twins:
    twin = copy.deepcopy(element)
    twin.tail = None
    return dict(zip(element.iter(), twin.iter(), strict=True))


def _model_for(value: Any, parent: Element, last: Element | None) -> Element | None:
    """The element whose namespace a new one takes: what it will hold, or else a sibling."""
    held = (node.element for node in _nodes_in(value) if node.part == _WHOLE)
    return next(chain(held, [] if last is None else [last], parent.iterchildren(etree.Element)), None)


def _origin_in(parent: Element, value: Any, twins: Twins) -> Element | None:
    """The child of `parent` that a value, or the first part of it, has come out of."""
    for node in _nodes_in(value):
        if node.part == _WHOLE and not node.is_duplicate and node.element in twins:
            lineage = (twins.get(each) for each in (node.element, *node.element.iterancestors()))
            return next((each for each in lineage if each is not None and each.getparent() is parent), None)
    return None


def _nodes_in(value: Any) -> Iterator[XmlNode]:
    if node := _node_of(value):
        yield node
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _nodes_in(member)


def _leaf(value: Any) -> Any:
    return xml_writing.loaded(closed(value)) if isinstance(value, Node) else value


def _set_attributes(element: Element, node: XmlNode | None, members: dict[str, Any]) -> dict[str, Any]:
    """Returns the members that are no attributes."""
    had, content, kept = node._attributes if node else {}, {}, set()
    for key, member in members.items():
        source = member if isinstance(member, XmlNode) else None
        if source and node and (source.element, source.part, source.new) == (node.element, had.get(key), None):
            kept.add(had[key])
        elif key.startswith("@") and key != "@" and xml_writing.is_leaf(leaf := _leaf(member)):
            namespace = etree.QName(source.part).namespace if source and source.part.startswith("{") else None
            name = had.get(key) or etree.QName(namespace, xml_text.name_for(key[1:])).text
            element.set(name, xml_writing.leaf_text(leaf))
            kept.add(name)
        elif not (key.startswith("@") and key != "@" and _leaf(member) is None):  # an attribute is null by its absence
            content[key] = member
    for name in set(had.values()) - kept:
        del element.attrib[name]
    return content


def _set_text(element: Element, value: Any) -> None:
    """Comments stay."""
    for child in list(element):
        child.tail = None
        if isinstance(child.tag, str):
            element.remove(child)
    if (leaf := _leaf(value)) is None:
        element.text = None
        element.set(_NIL, "true")
    else:
        element.text = xml_writing.leaf_text(leaf)
        element.attrib.pop(_NIL, "")


def _space_before(element: Element) -> str | None:
    before, parent = element.getprevious(), element.getparent()
    return before.tail if before is not None else parent.text if parent is not None else None


def _place(child: Element, parent: Element, origin: Element | None, last: Element | None) -> None:
    """Before `origin`, or else after `last`, or else first. It is indented as its neighbour is."""
    if child.getparent() is parent:  # it has just been made there
        parent.remove(child)
    elif child.getparent() is not None:
        _detach(child)
    if origin is not None:
        child.tail = _space_before(origin)
        origin.addprevious(child)
    elif last is not None:
        space, child.tail, last.tail = _space_before(last), last.tail, None
        last.addnext(child)
        last.tail = space
    else:
        child.tail = parent.text if len(parent) else None
        parent.insert(0, child)


def _detach(element: Element) -> None:
    """The space before it goes too, and the space after it stays."""
    before, parent, space = element.getprevious(), element.getparent(), element.tail
    assert parent is not None
    element.tail = None
    parent.remove(element)
    if before is not None:
        before.tail = space
    else:
        parent.text = space
