"""Under random changes of every kind, no value vanishes without a fault, and what no change touches stays as it was.

Each value holds a **mark**, four digits from 1 to 9, which every change here keeps in some spelling. The results are
read with the standard library, which the product does not use for either format. `EXAMPLES=50000` tries more.
"""

import itertools
import json
import os
import random
import re
from dataclasses import dataclass
from datetime import datetime
from xml.dom import minidom

import pytest

from shims import ToolResponseError
from shims.contracts.file import ContractError
from tests.contracts import contract, deliver, reader_of, sent_body, source_of
from tests.strategies import spelled

EXAMPLES = int(os.environ.get("EXAMPLES", 600))
KEYS, ITEM, MEMBER, TEXT = "abcde", "[]", "*", "#text"
KINDS = ("rename", "add", "remove", "map", "list", "cast", "scale", "index", "split", "convert")
XSI = "http://www.w3.org/2001/XMLSchema-instance"
CODE = """
class Box:
    def up(value): return {"boxed": value}
    def down(value): return {"unboxed": value}
"""


class Number(str):
    """As it is spelt."""


class Documents:
    """Random trees, in which the items of a list are alike, as rows are."""

    def __init__(self, chance, is_xml):
        self._chance, self._is_xml = chance, is_xml
        self._marks = map("".join, itertools.product("123456789", repeat=4))
        self._prefixes = {key: chance.choice(["", "", "p:", "q:"]) for key in KEYS}

    def tree(self):
        return self._value(self._shape(3, "object" if self._is_xml else self._chance.choice(["object"] * 3 + ["list"])))

    def _shape(self, depth, kind=None):
        chance = self._chance
        kind = kind or chance.choice(["leaf", "leaf", "object", "list", "rows", "map"] if depth > 0 else ["leaf"])
        if kind == "leaf":
            shared = [next(self._marks)]  # the same in every row
            return chance.choice(["@", "@", "v@", "@,@", "é<&\n@", Number("@"), Number("@"), Number("@.0"), *shared])
        if kind == "list":
            return [self._shape(depth - 1)]
        if kind == "rows":
            return [self._shape(depth, "object")]
        if kind == "map":
            return dict.fromkeys(chance.sample(KEYS, 2), self._shape(depth, "object"))
        members = {key: self._shape(depth - 1) for key in chance.sample(KEYS, chance.randint(1, 4))}
        if self._is_xml and chance.random() < 0.4:
            attributes = {f"@{key}": "@" for key in chance.sample(KEYS, chance.randint(1, 2))}
            return attributes | (members if depth == 3 or chance.random() < 0.6 else {TEXT: "v@"})
        return members

    def _value(self, shape, is_inside=False):
        chance = self._chance
        if is_inside and chance.random() < 0.08:
            return chance.choice([None, True, "", [], {}, self._value(self._shape(1))])
        if isinstance(shape, list):
            return [self._value(shape[0], True) for _ in range(chance.choice([1, 1, 2, 2, 3]))]
        if isinstance(shape, dict):
            return {key: self._value(shape[key], key in KEYS) for key in shape if chance.random() < 0.95}
        return type(shape)(re.sub("@", lambda _: next(self._marks), shape))

    def as_json(self, value):
        comma = self._chance.choice([",", ", ", ",\n  "])
        if isinstance(value, dict):
            return "{" + comma.join(f'"{key}": {self.as_json(each)}' for key, each in value.items()) + "}"
        if isinstance(value, list):
            return "[" + comma.join(map(self.as_json, value)) + "]"
        return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=self._chance.random() < 0.5)

    def as_xml(self, tree):
        chance = self._chance
        declared = f' xmlns:p="urn:p" xmlns:q="urn:q" xmlns:xsi="{XSI}"' + chance.choice(["", ' xmlns="urn:r"'])
        [root] = self._elements("r", tree, chance.choice(["", "\n"]), declared)
        return chance.choice(["", '<?xml version="1.0"?>\n<!-- before -->\n']) + root + chance.choice(["", "<?after?>"])

    def _elements(self, key, value, margin, attributes=""):
        chance, name = self._chance, self._prefixes.get(key, "") + key
        if isinstance(value, list):
            return [element for item in value for element in self._elements(key, item, margin)]
        if value is None:
            return [f'<{name} xsi:nil="true"/>']
        members = value if isinstance(value, dict) else {TEXT: value}
        attributes += "".join(f' {self._prefixes[k[1]]}{k[1]}="{v}"' for k, v in members.items() if k[0] == "@")
        if TEXT in members:
            text = str(members[TEXT])
            escaped = text.replace("&", "&amp;").replace("<", "&lt;")
            others = [f"<![CDATA[{text}]]>", f"<!-- in -->{escaped}", f"mixed <i>{escaped}</i> text"]
            return [f"<{name}{attributes}>{chance.choice([escaped] * 7 + others)}</{name}>"]
        inner = margin and margin + "  "
        children = [each for k, v in members.items() if k[0] != "@" for each in self._elements(k, v, inner)]
        if chance.random() < 0.2:
            chance.shuffle(children)
        if chance.random() < 0.3:
            children.insert(chance.randint(0, len(children)), "<!-- between -->")
        return [f"<{name}{attributes}>{''.join(inner + child for child in children)}{margin}</{name}>"]


def places(value, path):
    """Each value with a path that leads to it."""
    yield path, value
    for key, member in value.items() if isinstance(value, dict) else ():
        yield from places(member, (*path, key))
        if isinstance(member, dict):
            yield from itertools.islice(places(member, (*path, MEMBER)), 4)
    for item in value if isinstance(value, list) else ():
        yield from places(item, (*path, ITEM))


def shown(path):
    steps = (step if step == ITEM else f'."{step}"' if step[0] in "@#" else f".{step}" for step in path)
    return "'" + "".join(steps)[1:] + "'"


@dataclass
class Change:
    kind: str
    text: str
    paths: list


def random_change(chance, found, goes_up):
    """One that is likely to do something to the places `found`, in that direction. It adds the place that it makes."""

    def place(fits=lambda path, value: True):
        fitting = [each for each in found if fits(*each)] if chance.random() < 0.9 else found
        return chance.choice(fitting or found)

    def in_order(*pair):
        return pair if goes_up else pair[::-1]

    def new_keys():
        return tuple(chance.choices([*KEYS, "x", "y", "z", "@x", "a b"], k=chance.choice([1, 1, 2])))

    def leaf(pattern):
        return place(lambda _, value: isinstance(value, str) and re.fullmatch(pattern, value))

    kind = chance.choice(KINDS + ("rename",) * 7)
    path, value = place(lambda path, _: path[1:] and path[-1] not in (ITEM, MEMBER))
    others, rest = [], ""
    if kind == "rename":
        path, value = place() if chance.random() < 0.3 else (path, value)
        holder, _ = place(lambda _, value: isinstance(value, dict))
        above = path[: chance.randint(1, len(path))]
        to = chance.choice([path[:-1] + new_keys(), above + new_keys(), above, holder + new_keys()])
        found += places(value, to)
        path, *others = in_order(path, to or path)
        rest = f", to = {shown(others[0])}"
    elif kind in ("add", "remove"):
        if (kind == "add") == goes_up:
            path = path[:-1] + new_keys()[:1]
        source, _ = place(lambda other, _: other[:-1] == path[:-1] != other)
        rest = chance.choice([', default = "new"', ", default = { k = [true] }", f", same_as = {shown(source)}"])
    elif kind == "map":
        path, value = leaf(r"v\d+")
        value = value if isinstance(value, str) and value.isalnum() else "v"
        rest = ', values = [["{}", "{}"]]'.format(*in_order(value, f"w{value}"))
    elif kind == "list":
        path, _ = place(lambda _, value: goes_up or isinstance(value, list))
    elif kind == "cast":
        path, value = leaf(r"\d+")
        pairs = [("number", "string"), ("unix_seconds", "rfc3339"), ("unix_seconds", "unix_millis")]
        rest = ', from = "{}", to = "{}"'.format(
            *in_order(*chance.choice(pairs if type(value) is Number else [("string", "number")]))
        )
    elif kind == "scale":
        path, rest = place(lambda _, value: type(value) is Number)[0], ", by = 10"
    elif kind == "index":
        path, _ = place(lambda path, value: path[-1] == (ITEM if goes_up else MEMBER) and isinstance(value, dict))
        keys = [other[-1] for other, value in found if other[:-1] == path and isinstance(value, str)]
        path, rest = path[:-1] or path, f', by = "{chance.choice(keys if keys and goes_up else "kkka")}"'
    elif kind == "split":
        path, _ = leaf(r".*,.*") if goes_up else place(lambda _, value: isinstance(value, list))
        rest = ', on = ","'
    else:
        rest = ', with = "steps.py:Box"'
    return Change(kind, f"{kind} = {shown(path)}{rest}", [path, *others])


def unescaped(text):
    """With the characters that an XML name has as `_xHHHH_`."""
    return re.sub(r"_x([0-9A-F]{4})_", lambda found: chr(int(found[1], 16)), text)


def marks_in(text):
    text = unescaped(text)
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", lambda time: f"{datetime.fromisoformat(time[0]).timestamp():.0f}", text)
    return {digits.replace(".", "").strip("0") for digits in re.findall(r"[\d.]+", re.sub(r"\\u\w{4}", " ", text))}


def below(paths, step):
    """The rest of those paths that go on by a key, or by `ITEM`. An empty one ends there, and touches all below."""
    return [path[1:] for path in paths if path[0] == step or (path[0] == MEMBER and step != ITEM)]


def untouched_json(value, paths, at=()):
    """Each value that no path leads to, with its place, in order. `value` is as `spelled` gives it."""
    if () in paths:
        return []
    is_object = isinstance(value, tuple) and value[:1] != ("number",)
    if not paths or not (is_object or isinstance(value, list)):
        return [(at, value)] if value is not None or not paths else []  # a null may make way for an object
    members = [(key, key, each) for key, each in value] if is_object else [(ITEM, *each) for each in enumerate(value)]
    return [found for step, key, each in members for found in untouched_json(each, below(paths, step), (*at, key))]


def untouched_xml(parent, paths, at=()):
    """The same for elements and attributes, with the space before each, and the comments beside them."""
    found, comments = [], []
    for name, attribute in _attributes(parent):
        if not below(paths, f"@{attribute.localName}") and attribute.namespaceURI != XSI:
            found.append((at, name, attribute.value))
    for node in parent.childNodes:
        if node.nodeType == node.ELEMENT_NODE:
            rest = below(paths, unescaped(node.localName))
            if not rest:
                before = node.previousSibling
                space = before.data if before and before.nodeType == node.TEXT_NODE else ""
                found.append((at, space, _whole(node)))
            elif () not in rest and (TEXT,) not in rest:
                found += untouched_xml(node, rest, (*at, node.namespaceURI, node.tagName))
        elif node.nodeType != node.TEXT_NODE and node.nodeType != node.CDATA_SECTION_NODE:
            comments.append((at, node.toxml()))
    return found + comments if found else []  # an element that a move leaves empty is removed


def _attributes(node):
    every = node.attributes.values() if node.attributes else ()
    return [((each.namespaceURI, each.name), each) for each in every if not each.name.startswith("xmlns")]


def _whole(node):
    if node.nodeType != node.ELEMENT_NODE:
        return node.toxml()
    attributes = [(name, each.value) for name, each in _attributes(node)]
    return node.namespaceURI, node.tagName, attributes, list(map(_whole, node.childNodes))


def untouched(text, paths, is_xml):
    paths = [path[1:] for path in paths]
    if not is_xml:
        return untouched_json(spelled(text), paths)
    document = minidom.parseString(text)
    paths = [tuple(step for step in path if step != ITEM) for path in paths]  # a list is a repeated element
    is_rerooted = any(path[:1] != ("r",) or path == ("r",) for path in paths)
    return [] if is_rerooted else untouched_xml(document, paths)


def migrated(text, body, root, is_xml, goes_up, knows_version, output_format):
    """The body in the other version, and the reasons of its faults."""
    start, end = (0, 1) if goes_up else (1, 0)
    content_type = "application/xml" if is_xml else "application/json"
    if root == "input":
        source = source_of(text, {"steps.py": CODE}, writer=end)
        return sent_body(source, reader_of(start + 1), body, content_type, output_format).decode(), []
    source = source_of(text, {"steps.py": CODE}, writer=start if knows_version else None)
    return deliver(source, body, end + 1, output_format, content_type)


def try_one(seed, root, is_xml):
    """Returns the kinds of change, if they changed the body with no fault."""
    chance = random.Random(seed)
    documents, goes_up = Documents(chance, is_xml), chance.random() < 0.5
    tree = documents.tree()
    body = documents.as_xml(tree) if is_xml else documents.as_json(tree)
    found = list(places(tree, (root, "r") if is_xml else (root,)))
    changes = [random_change(chance, found, goes_up) for _ in range(chance.choice([1, 1, 2, 3, 4]))]
    text = contract([change.text for change in (changes if goes_up else changes[::-1])])
    other_format = chance.choice([None] * 5 + ["json" if is_xml else "xml"])
    case = f"seed {seed}, going {'up' if goes_up else 'down'} by\n{text}\n{body}\n"
    try:
        result, reasons = migrated(text, body, root, is_xml, goes_up, chance.random() < 0.7, other_format)
    except (ContractError, ToolResponseError):
        return []
    except Exception as error:
        raise AssertionError(f"{error!r} for {case}") from error
    case += f"gives {reasons}\n{result}"
    assert set(reasons) <= {"field_dropped", "ambiguous_payload"}, case
    lost = {mark for mark in marks_in(body) - marks_in(result) if re.fullmatch("[1-9]{4}", mark)}
    assert "field_dropped" in reasons or not lost, f"{lost} vanished with no fault for {case}"
    if not other_format:
        paths = [path for change in changes for path in change.paths]
        assert untouched(result, paths, is_xml) == untouched(body, paths, is_xml), f"more has changed for {case}"
    return [changes[0].kind] if len(changes) == 1 and not reasons and not other_format and result != body else []


@pytest.mark.parametrize("root", ["result", "input"])
@pytest.mark.parametrize("is_xml", [False, True], ids=["json", "xml"])
def test_no_value_vanishes_without_a_fault_and_the_rest_stays(root, is_xml):
    effective = {kind for seed in range(EXAMPLES) for kind in try_one(seed, root, is_xml)}
    invisible = {"list"} if is_xml else set()  # in XML, a list of one is that item
    assert effective | invisible == set(KINDS), "each kind of change must have been seen at work"
