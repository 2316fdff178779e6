"""What `check` and the readiness gate say, before any call."""

import pytest

from shims.mcp import review
from shims.mcp.catalog import catalog_of
from tests.shims.mcp.in_process import listed, versions
from tests.shims.mcp.releases import BOOLEAN, CONTRACT, NEW, OLD, STRING, VERSIONS, tool


def findings(*arguments):
    catalog = catalog_of(versions(*arguments).file)
    return [fault.message for passage in review.passages(catalog) for fault in passage.faults] + [
        *review.misspellings(catalog)
    ]


def test_a_complete_contract_has_nothing_to_report():
    assert findings(CONTRACT) == []
    assert list(review.warnings(catalog_of(versions().file))) == []


def test_what_has_nowhere_to_go_is_named():
    assert findings(VERSIONS) == [
        "version new has no tool for comments; name its successor with was, or say removed = true",
        "find's argument city has nowhere to go in version new",
        "purge's argument dry_run has nowhere to go in version new",
        "purge's result requires count, which nothing in version new becomes",
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "found"),
    [
        ('"input.dry_run"', '"input.dryrun"', "touches no declared argument"),
        ('"input.simulate"', '"input.simulated"', "argument simulated has nowhere to go"),
        ('was = "comments"', 'was = "coments"', "the snapshot of version old has no coments"),
        ("{ part =", "{ parts =", "argument parts has nowhere to go"),
    ],
)
def test_a_misspelling_is_found(right, wrong, found):
    assert found in "\n".join(findings(CONTRACT.replace(right, wrong)))


def test_nested_and_newly_required_arguments_are_followed():
    def takes(name, **more):
        return [
            {"name": "t", "inputSchema": {"properties": {"rows": {"items": {"properties": {name: BOOLEAN}}}}} | more}
        ]

    lists = {"old": takes("a"), "new": takes("b", required=["team"])}
    required = "version new of t requires team, and no change gives it"
    assert findings(VERSIONS, lists) == ["t's argument rows[].a has nowhere to go in version new", required]
    entry = '[[version.tool]]\nname = "t"\nchanges = [{ rename = "input.rows[].a", to = "input.rows[].b" }]'
    assert findings(VERSIONS + entry, lists) == [required]


def test_what_is_new_is_only_warned_of():
    under = versions(VERSIONS, {"old": [tool("t")], "new": [tool("t", a=STRING), tool("u")]})
    assert findings(VERSIONS, {"old": [tool("t")], "new": [tool("t", a=STRING), tool("u")]}) == []
    assert list(review.warnings(catalog_of(under.file))) == [
        "t's argument a has nowhere to go in version old",
        "version old has no tool for u",
    ]


@pytest.mark.parametrize(
    ("tools", "version", "problems"),
    [
        (OLD, "old", 0),
        (NEW, "new", 0),
        ([*NEW, tool("more")], None, 0),
        ([*OLD[:3], tool("purge", path=STRING, dry_run=BOOLEAN, more=STRING)], None, 0),
        ([*NEW[:3], tool("purge", path=STRING, rehearse=BOOLEAN)], None, 1),
        (NEW[:2], None, 2),
    ],
)
def test_a_replica_is_an_obstacle_only_if_calls_to_it_would_be_refused(tools, version, problems):
    found, why = review.replica(listed(tools), versions())
    assert (found, len(why)) == (version, problems)


def entry(*changes):
    return f'{VERSIONS}[[version.tool]]\nname = "t"\nchanges = [{", ".join(changes)}]'


def releases(old, new):
    return {"old": [tool("t", **old)], "new": [tool("t", **new)]}


def test_a_tool_may_be_removed_on_purpose():
    contract = VERSIONS + '[[version.tool]]\nname = "t"\nremoved = true'
    assert findings(contract, {"old": [tool("t")], "new": []}) == []
    assert "its snapshot has it" in findings(contract, releases({}, {}))[-1]


def test_a_lost_enum_value_needs_a_map():
    lists = releases(*({"modes": {"items": {"enum": [first, "apply"]}}} for first in ("preview", "plan")))
    assert findings(VERSIONS, lists) == ['t\'s argument modes[] cannot be "preview" in version new; give it a map']
    assert findings(entry('{ map = "input.modes[]", values = { preview = "plan" } }'), lists) == []


@pytest.mark.parametrize(("default", "count"), [("false", 0), ('"no"', 1), ("{ null = true }", 1)])
def test_the_default_of_an_add_must_pass_the_argument_s_schema(default, count):
    contract = entry(f'{{ add = "input.whole", default = {default} }}')
    assert len(findings(contract, releases({}, {"whole": BOOLEAN}))) == count


def test_a_required_argument_with_a_default_needs_no_change():
    needing = {"name": "t", "inputSchema": {"properties": {"a": {"default": 1}}, "required": ["a"]}}
    assert findings(VERSIONS, {"old": [tool("t")], "new": [needing]}) == []


def test_a_changed_default_description_or_hint_is_warned_of():
    lists = releases(*({"a": {"default": each, "description": each}} for each in ("days", "hours")))
    lists["old"][0]["annotations"] = {"readOnlyHint": True}
    assert list(review.warnings(catalog_of(versions(VERSIONS, lists).file))) == [
        "t's argument a has another default in version new",
        "t's argument a has another description in version new",
        "t's readOnlyHint has another value in version new",
    ]


@pytest.mark.parametrize(("options", "is_misspelt"), [({}, False), ({"properties": {"other": {}}}, True)])
def test_a_change_inside_a_free_form_object_is_no_misspelling(options, is_misspelt):
    lists = {name: [tool("t", o={"type": "object"} | options)] for name in ("old", "new")}
    contract = f'{VERSIONS}[[version.tool]]\nname = "t"\nchanges = [{{ rename = "input.o.a", to = "input.o.b" }}]'
    assert any(review.misspellings(catalog_of(versions(contract, lists).file))) is is_misspelt
