"""One call for every version that might get it."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims.mcp.sight import MixedFleetError, NoListError, StaleCallError
from tests.shims.mcp.in_process import call_body, plan, sent, versions
from tests.shims.mcp.releases import BOOLEAN, CONTRACT, LISTS, NEW, NUMBER, OLD, STRING, VERSIONS, tool

BOTH = {"dry_run": True, "simulate": True, "spare": 0}


def fleet_of(old, new, *changes, **ranks):
    """A contract for one tool `t`, and its two lists."""
    lists = {"old": [tool("t", **old)], "new": [tool("t", **new)]}
    contract = f'{VERSIONS}[[version.tool]]\nname = "t"\nchanges = [{", ".join(changes)}]'
    return versions(contract, lists, **ranks), *lists.values()


def rename(path, to):
    return f'{{ rename = "input.{path}", to = "input.{to}" }}'


def marked_by_fastmcp(tools):
    return [each | {"_meta": {"fastmcp": {}}} for each in tools]


@pytest.mark.parametrize("replicas", [[], [OLD], [NEW], [OLD, NEW]])
def test_a_call_carries_every_version_s_spelling(replicas):
    assert sent("purge", {"dry_run": True}, *replicas, under=versions())[1] == BOTH


def test_calls_that_are_alike_each_keep_their_own_values():
    under = versions()
    for path, flag in [("/a", True), ("/b", False), (True, True), ('\\1 "', None), ({"a": 1}, 1.5)]:
        wanted = {"path": path, "dry_run": flag, "simulate": flag, "spare": 0}
        assert sent("purge", {"path": path, "dry_run": flag}, NEW, under=under)[1] == wanted


def test_the_items_of_an_array_are_merged():
    old, new = ({"rows": {"items": {"properties": {name: BOOLEAN}}}} for name in "ab")
    under, replica, _ = fleet_of(old, new, rename("rows[].a", "rows[].b"))
    assert sent("t", {"rows": [{"a": True}, {}]}, replica, under=under)[1] == {"rows": [{"a": True, "b": True}, {}]}


def test_a_version_that_still_declares_the_former_name_gets_both():
    under, old, new = fleet_of({"a": BOOLEAN}, {"a": BOOLEAN, "b": BOOLEAN}, rename("a", "b"))
    for replicas in ([old], [new], [new, old]):
        assert sent("t", {"a": True}, *replicas, under=under)[1] == {"a": True, "b": True}


def test_nothing_is_added_for_a_strict_version_nor_when_it_gave_the_list():
    lists = LISTS | {"new": marked_by_fastmcp(NEW)}
    under = versions(CONTRACT, lists)
    assert sent("purge", {"dry_run": True}, OLD, under=under)[1] == {"dry_run": True}
    assert sent("purge", {"dry_run": True}, lists["new"], under=under)[1] == {"simulate": True, "spare": 0}


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
@pytest.mark.parametrize(("reader", "flag"), [(0, "dry_run"), (1, "simulate")])
@pytest.mark.parametrize(("strict", "wanted"), [("old", "simulate"), ("new", "dry_run")])
def test_beside_a_strict_version_the_lenient_one_gets_its_form_whichever_gave_the_list(
    order, reader, flag, strict, wanted
):
    lists = LISTS | {strict: marked_by_fastmcp(LISTS[strict])}
    arguments = sent("purge", {flag: True}, *map(lists.get, order), under=versions(CONTRACT, lists, reader))[1]
    assert (arguments.keys() & {"dry_run", "simulate"}, arguments[wanted]) == ({wanted}, True)


def test_among_versions_that_refuse_each_other_s_form_a_call_goes_as_it_would_directly():
    assert sent("comments", {"ticket": 1}, NEW, OLD, under=versions()) == ("comments", {"ticket": 1})
    assert sent("comments", {"ticket": 1}, NEW, under=versions())[0] == "ticket_read"


def test_two_values_under_one_name_go_by_the_list_until_lists_have_differed():
    under, old, new = fleet_of({"age": NUMBER}, {"age": {"type": "integer"}}, '{ scale = "input.age", by = 24 }')
    assert [sent("t", {"age": 2}, each, under=under)[1] for each in (old, new)] == [{"age": 2}, {"age": 48}]
    assert sent("t", {"age": 0}, old, new, under=under)[1] == {"age": 0}
    for replicas, error in [((old, new), MixedFleetError), ((), NoListError)]:
        with pytest.raises(error):
            sent("t", {"age": 2}, *replicas, under=under)


def test_a_call_that_one_version_would_lose_a_value_of_still_has_that_version_s_names():
    call = {"simulate": True, "spare": 5}
    assert sent("purge", call, NEW, under=versions(reader=1))[1] == call | {"dry_run": True}


def test_without_the_guard_the_writer_version_decides():
    assert sent("comments", {}, under=versions(writer=1), guard="false") == ("ticket_read", {"part": "comments"})
    assert sent("comments", {}, under=versions(), guard="false") == ("comments", {})


def test_a_later_release_of_a_known_version_gets_that_version_s_form():
    later = [*NEW[:1], tool("ticket_read", ticket=NUMBER, part=STRING, page=NUMBER)]
    assert sent("comments", {"ticket": 1}, later, under=versions()) == (
        "ticket_read",
        {"ticket": 1, "part": "comments"},
    )


@settings(max_examples=150)
@given(st.permutations("abcde"), st.sets(st.sampled_from("abc")), st.integers(0, 1), st.integers(0, 1))
def test_whatever_is_renamed_each_replica_of_a_mixed_fleet_reads_the_call_as_it_was_meant(names, used, reader, first):
    spelled = [dict(zip("abc", each, strict=False)) for each in ("abc", names)]
    changes = [rename(old, f"via_{old}") for old in "abc"] + [rename(f"via_{o}", n) for o, n in spelled[1].items()]
    under, *lists = fleet_of(
        *({name: {"const": of} for of, name in each.items()} for each in spelled), *changes, reader=reader
    )
    call = {spelled[reader][meaning]: meaning for meaning in used}
    assert sent("t", call, lists[first], under=under)[1].items() >= {(spelled[first][each], each) for each in used}
    with contextlib.suppress(StaleCallError):
        arguments = sent("t", call, lists[first], lists[1 - first], under=under)[1]
        for version in spelled:
            assert {of: arguments[name] for of, name in version.items() if name in arguments} == {of: of for of in used}


@pytest.mark.parametrize(
    ("change", "rests_on_list"),
    [('{ scale = "result.took", by = 1000 }', True), ('{ rename = "result.a", to = "result.b" }', False)],
)
def test_a_result_that_does_not_show_its_version_calls_for_more_lists(change, rests_on_list):
    under, _, new = fleet_of({"a": BOOLEAN}, {"b": BOOLEAN}, rename("a", "b"), change)
    [expected] = plan(call_body("t", {"a": True}), [new], under=under).expected.values()
    assert expected.rests_on_list is rests_on_list
