"""A contract in the making, and its text. Taking the `#` from the start of a guess confirms it."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tomlkit
import tomlkit.items

from shims.contracts.entries import Table
from shims.contracts.fields import REQUEST_ROOTS
from shims.derive.findings import Finding, Standing
from shims.json import Raw

_WIDTH = 120
_NO_BREAK = "\xa0"
_SURROGATE = re.compile("[\ud800-\udfff]")
_CHOOSE = (
    "With a move or a change to a request in force, a sidecar starts only if it knows what it may send. Choose:",
    "- set WRITER_VERSION, if every replica runs one version;",
    "- say `accepts` on the new version, if it still takes the old calls;",
)
_KEEP = "- add `keep = true` to each change of a request, if replicas ignore names that they do not know;"
_REFUSE = "- list the `refusals`, if replicas refuse the other version's calls without running them."
_ROUTER = "  For ROUTER_TEXT, put text that only the 404 of an unknown path has. A call that ran can answer 404 too."
_REFUSALS = 'refusals = [405, { status = 404, body = "ROUTER_TEXT" }]'
_STRICT = "  Refusals cover a moved route with its own changes. Others need `strict = true` on both versions."


@dataclass(frozen=True, slots=True)
class Section:
    """One `[[version.route]]` or `[[version.tool]]`."""

    table: str  # "route" or "tool"
    keys: Table
    findings: list[Finding]
    doubt: Finding | None = None  # why all of it is commented out
    comment: str = ""

    @property
    def subject(self) -> str:
        named = self.keys.get("match") or self.keys["name"]
        return ", ".join(named) if isinstance(named, list) else str(named)

    @property
    def is_a_move(self) -> bool:
        return str(self.keys.get("was", self.subject)) != self.subject

    @property
    def has_only_remarks(self) -> bool:
        return len(self.keys) == 1 and all(finding.is_a_remark for finding in self.findings)


@dataclass(slots=True)
class Draft:
    names: tuple[str, str]
    keys: Table = field(default_factory=dict)
    files: tuple[Table, Table] = field(default_factory=lambda: ({}, {}))  # the keys that name each version's files
    findings: list[Finding] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def listed(self, standing: Standing) -> list[str]:
        """A line for each finding of this standing. A move counts as one."""
        lines = [_summary(finding) for finding in self.findings if finding.standing is standing]
        for section in self.sections:
            move = f"{section.keys['was']} to {section.subject}: " if section.is_a_move else ""
            if section.doubt and section.doubt.standing is standing:
                lines.append((move if section.table == "route" else "") + section.doubt.reason)
            elif move and not section.doubt and standing is Standing.PROVEN:
                lines.append(f"{move}it has the same operationId")
            found = (each.doubted("it holds if the move does") if section.doubt else each for each in section.findings)
            lines += [f"{section.subject}: {_summary(each)}" for each in found if each.standing is standing]
        return lines

    def text(self) -> str:
        """Raises `ValueError` for a name that TOML cannot hold."""
        choices = list(self._choices())
        lines = [*_assignments({"format": 3} | self.keys)]
        lines += ["", *(f"# {line}" for line in (*choices, _REFUSALS))] if choices else []
        for name, files in zip(self.names, self.files, strict=True):
            lines += ["", "[[version]]", *_assignments({"name": name} | files)]
        lines += [f"# {line}" for line in _assignments({"accepts": [self.names[0]]})] if choices else []
        lines += _changes(self.findings)
        # What is only to be read comes after all that can be put in force.
        remarks = list(_remarks(self.findings))
        for section in sorted(self.sections, key=lambda section: section.has_only_remarks):
            if section.has_only_remarks and remarks:
                lines, remarks = [*lines, "", *remarks], []
            lines += ["", *_section(section)]
        lines += [""] * bool(remarks and self.sections) + remarks
        return "".join(f"{printable(line)}\n" for line in lines)

    def _choices(self) -> Iterator[str]:
        """What is still to be said about a fleet with both versions. A call to an MCP tool needs no such choice."""
        routes = [section for section in self.sections if section.table == "route"]
        has_moves = any(section.is_a_move for section in routes)
        edited = [
            section
            for section in routes
            if any(path[0] in REQUEST_ROOTS for finding in section.findings for path in finding.paths())
        ]
        if has_moves or edited:
            yield from _CHOOSE
            yield from [_KEEP] if edited else []
            yield from (_REFUSE, _ROUTER)
            yield from [_STRICT] if any(not section.is_a_move for section in edited) else []


def _section(section: Section) -> Iterator[str]:
    if section.has_only_remarks:
        named = section.keys.get("match") or [section.subject]
        yield from _comment("", named if isinstance(named, list) else [named], "# ")
        yield from (f"#  {line[1:]}" for line in _remarks(section.findings))
        return
    body = [f"[[version.{section.table}]]", *_assignments(section.keys), *_changes(section.findings)]
    body += _remarks(section.findings)
    if section.doubt:
        yield f"# {section.doubt.standing.value}: {section.doubt.reason}"
    yield from [f"# {section.comment}"] if section.comment else []
    yield from (f"# {line}" if section.doubt else line for line in body)


def _changes(findings: list[Finding]) -> Iterator[str]:
    if any(finding.changes for finding in findings):
        yield "changes = ["
        for finding in (each for each in findings if each.changes):
            changes = [f"{_item(change).as_string()}," for change in finding.changes]
            if finding.standing is Standing.PROVEN:
                yield from (f"  {change}{f'  # {finding.reason}' if finding.reason else ''}" for change in changes)
            else:  # on one line, so that they are confirmed together
                why = f"it {finding.reason}" if finding.subject else finding.reason
                yield f"  # {' '.join(changes)}  # {finding.standing.value}: {why}"
        yield "]"
    for finding in findings:
        yield from (f"# {line}  # {finding.standing.value}: {finding.reason}" for line in _assignments(finding.keys))


def _remarks(findings: list[Finding]) -> Iterator[str]:
    subjects: dict[tuple[Standing, str], list[str]] = defaultdict(list)
    for finding in sorted((each for each in findings if each.is_a_remark), key=lambda each: each.standing.rank):
        subjects[finding.standing, finding.reason] += [finding.subject] if finding.subject else []
    for (standing, reason), named in subjects.items():
        if named[1:]:
            yield from _comment(f"{standing.value}: each of these {reason}:", named)
        else:
            yield from _comment(f"{standing.value}: {' '.join([*named, reason])}", [])


def _comment(text: str, listed: list[str], further: str = "#   ") -> Iterator[str]:
    """Lines are broken at the spaces of `text`, and between those that are `listed`."""
    whole = ", ".join(printable(each).replace(" ", _NO_BREAK) for each in listed)
    wrapper = textwrap.TextWrapper(_WIDTH - 2, "# ", further, break_long_words=False, break_on_hyphens=False)
    return (line.replace(_NO_BREAK, " ") for line in wrapper.wrap(f"{printable(text)} {whole}".strip()))


def _summary(finding: Finding) -> str:
    if finding.standing is Standing.UNEXPLAINED:
        return finding.sentence
    written = (*(_item(change).as_string() for change in finding.changes), *_assignments(finding.keys))
    return f"{', '.join(written)}: {finding.sentence}"


def _assignments(table: Table) -> Iterator[str]:
    for key, value in table.items():
        text = tomlkit.dumps({key: (item := _item(value))})
        if len(text) > _WIDTH and isinstance(item, tomlkit.items.Array):
            text = tomlkit.dumps({key: item.multiline(True)})
        yield from text.rstrip("\n").split("\n")


def _item(value: Any) -> tomlkit.items.Item:
    """A value on one line, so that a single `#` comments it out."""
    if isinstance(value, dict):
        table = tomlkit.inline_table().add(tomlkit.ws(" "))
        for key, member in value.items():
            table.add(_whole(key), _item(member))
        return table.add(tomlkit.ws(" "))
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    if isinstance(value, Raw):  # a number keeps its digits
        return tomlkit.value(bytes(value).decode())
    return tomlkit.item(_whole(value) if isinstance(value, str) else value)


def _whole(text: str) -> str:
    if _SURROGATE.search(text):
        raise ValueError(f"{text!a:.80} has half of a surrogate pair, which no contract file can hold")
    return text


def printable(line: str) -> str:
    """Text from a file must not steer the terminal. In a TOML string, the escape means the same."""
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in line)
