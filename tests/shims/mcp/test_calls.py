"""What is sent for a call: the guard, and the translation."""

import json
import pickle

import pytest

from shims.contracts.file import ContractError
from shims.faults import ToolResponseError
from shims.mcp import guard, lists
from shims.mcp.catalog import catalog_of
from tests.shims.mcp.in_process import call_body, listed, plan, sent, versions
from tests.shims.mcp.releases import BOOLEAN, CONTRACT, NEW, NUMBER, OLD, STRING, VERSIONS, tool


def refusal(*arguments, **options):
    with pytest.raises(ToolResponseError) as raised:
        sent(*arguments, **options)
    assert raised.value.reason == "stale_call"
    return raised.value.message


def holding(**properties):
    return {"type": "object", "properties": properties}


def changing(name, *changes):
    return f'{VERSIONS}\n[[version.tool]]\nname = "{name}"\nchanges = [{", ".join(changes)}]\n'


def test_a_stale_argument_is_refused_in_words_that_a_model_can_act_on():
    assert refusal("purge", {"path": "/", "dry_run": True}, NEW, earlier=[OLD]) == (
        "purge has changed, and no longer takes dry_run. It now takes path, simulate, spare. The call was not made."
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("purge", {"path": "/"}), ("purge", {"invented": 1}), ("wait", {"dry_run": True}), ("comments", {"ticket": 1})],
)
def test_a_call_that_no_change_affects_goes_as_it_came(name, arguments):
    assert plan(call_body(name, arguments), [NEW], [OLD]).body is None


@pytest.mark.parametrize(
    ("around", "arguments", "path"),
    [
        (lambda inner: inner, {"force": True}, "options.force"),
        (lambda inner: {"type": "array", "items": inner}, [{}, {"force": True}], "options[].force"),
        (lambda inner: {"anyOf": [inner, {"type": "null"}]}, {"force": True}, "options.force"),
        (lambda inner: {"additionalProperties": inner}, {"any": {"force": True}}, "options.*.force"),
        (lambda inner: {"$ref": "#/properties/options/$defs/o", "$defs": {"o": inner}}, {"force": 1}, "options.force"),
    ],
)
def test_nested_arguments_are_guarded(around, arguments, path):
    before, after = ([tool("t", options=around(holding(**{name: BOOLEAN})))] for name in ("force", "forced"))
    assert f"no longer takes {path}." in refusal("t", {"options": arguments}, after, earlier=[before])
    assert sent("t", {"options": arguments}, before, earlier=[after]) == ("t", {"options": arguments})


def test_a_schema_that_cannot_be_read_to_its_end_refuses_only_what_it_surely_lacks():
    endless = holding(gone=BOOLEAN, **{name: {"$ref": "#"} for name in "abcdef"})
    before = [{"name": "t", "inputSchema": endless | {"description": "long " * 4000}}]
    after = [{"name": "t", "inputSchema": endless}]
    deep = {"a": {"a": {"a": {"gone": True}}}}
    assert listed(after).tools["t"].arguments.depth < 4 <= listed(before).tools["t"].arguments.depth
    assert sent("t", deep, after, earlier=[before]) == ("t", deep)
    assert sent("t", {"gone": 1}, [{"name": "t"}], earlier=[before]) == ("t", {"gone": 1})


def test_the_names_of_tools_that_have_long_gone_are_forgotten_first(monkeypatch):
    monkeypatch.setattr(guard, "MAX_EARLIER_NAMES", 3)
    earlier = {}
    for name in ("a", "b", "c"):
        earlier = guard.learned(earlier, listed([tool("kept", x=STRING), tool(name, y=STRING)]).tools.values())
    assert set(earlier) == {"kept", "b", "c"}


def test_prose_and_order_do_not_count_but_a_property_named_description_does():
    def structure(**schema):
        return listed([{"name": "t", "inputSchema": schema}]).structures

    plain = structure(properties={"a": {"enum": [1, 2]}, "b": NUMBER}, required=["a", "b"])
    reworded = {"b": NUMBER | {"title": "B", "examples": [3]}, "a": {"enum": [2.0, 1], "description": "A"}}
    assert plain == structure(required=["b", "a"], properties=reworded, title="T")
    assert structure(properties={"description": STRING}) != structure(properties={})
    assert structure(properties={"a": {"default": 30}}) != structure(properties={"a": {"default": 30_000}})


@pytest.mark.parametrize("response", [b'{"error": {}}', b'{"result": {"tools": {}}}', b"<html>", b'{"result": 1}'])
def test_what_holds_no_list_is_no_page(response):
    assert lists.page_in(response) is None


@pytest.mark.parametrize(
    ("reader", "replica", "given", "wanted"),
    [
        (0, OLD, ("purge", {"dry_run": True}), ("purge", {"dry_run": True})),
        (0, NEW, ("purge", {"dry_run": True}), ("purge", {"simulate": True, "spare": 0})),
        (0, NEW, ("purge", None), ("purge", {"spare": 0})),
        (0, NEW, ("comments", {"ticket": 7}), ("ticket_read", {"ticket": 7, "part": "comments"})),
        (0, NEW, ("invented", {"a": 1}), ("invented", {"a": 1})),
        (1, OLD, ("purge", {"simulate": True, "spare": 0}), ("purge", {"dry_run": True})),
        (1, OLD, ("ticket_read", {"ticket": 7, "part": "comments"}), ("comments", {"ticket": 7})),
        (1, NEW, ("ticket_read", {"part": "labels"}), ("ticket_read", {"part": "labels"})),
    ],
)
def test_a_call_goes_in_the_version_of_the_replica(reader, replica, given, wanted):
    assert sent(*given, replica, under=versions(reader=reader), balancer="connection") == wanted


@pytest.mark.parametrize(
    ("reader", "replica", "given", "why"),
    [
        (1, OLD, ("purge", {"spare": 5}), "input.spare has no place"),
        (1, OLD, ("ticket_read", {"part": "labels"}), "has no tool"),
        (0, NEW, ("comments", {"part": "labels"}), "input.part has no place"),
        (0, NEW, ("purge", {"dry_run": True, "simulate": False}), "would be replaced"),
        (0, [tool("purge", rehearse=BOOLEAN)], ("purge", {"dry_run": True}), "no longer takes dry_run"),
        (0, [tool("other")], ("purge", {}), "has no tool"),
    ],
)
def test_a_call_that_would_lose_a_value_is_refused(reader, replica, given, why):
    assert why in refusal(*given, replica, under=versions(reader=reader))


def test_a_change_that_the_contract_missed_is_still_guarded():
    assert "no longer takes dry_run" in refusal("purge", {"dry_run": True}, NEW, under=versions(VERSIONS))


def test_a_translated_call_keeps_its_digits_and_all_else_in_the_message():
    body = b'{"id":1,"method":"tools/call","params":{"requestState":[ "s" ],"name":"purge","arguments":{"path":1.10}}}'
    assert plan(body, [NEW], under=versions()).body == body.replace(b"1.10}", b'1.10,"spare":0}')


def test_the_headers_follow_the_replica_s_own_marks():
    before, after = plan(call_body("find", {"city": "Xi'an"}), [NEW], under=versions()).mirrors
    assert (before, after) == (
        {"Mcp-Name": "find", "Mcp-Param-City": "Xi'an"},
        {"Mcp-Name": "find", "Mcp-Param-City": "Xi'an", "Mcp-Param-Place": "Xi'an"},
    )


def test_a_tool_is_followed_through_several_versions():
    third = '[[version]]\nname = "3"\ntools = "3.json"\n[[version.tool]]\nname = "read"\nwas = "ticket_read"\n'
    third += 'changes = [{ cast = "input.ticket", from = "number", to = "string" }]'
    lists = {"old": OLD, "new": NEW, "3": [tool("read", ticket=STRING, part=STRING)]}
    newest = ("read", {"ticket": "7", "part": "comments"})
    assert sent("comments", {"ticket": 7}, lists["3"], under=versions(CONTRACT + third, lists)) == newest
    assert sent(*newest, OLD, under=versions(CONTRACT + third, lists, reader=2)) == ("comments", {"ticket": 7})


def test_a_name_that_another_tool_has_taken_is_not_called():
    contract = f'{VERSIONS}\n[[version.tool]]\nname = "remove"\nwas = "destroy"'
    lists = {"old": [tool("remove", id=NUMBER), tool("destroy", path=STRING)], "new": [tool("remove", path=STRING)]}
    assert "has no tool" in refusal("remove", {}, lists["new"], under=versions(contract, lists))


class TestVersionsThatLookAlike:
    contract = changing("wait", '{ scale = "input.seconds", by = 1000 }')

    def test_the_other_tools_decide(self):
        assert sent("wait", {"seconds": 2}, NEW, under=versions(self.contract)) == ("wait", {"seconds": 2000})
        assert sent("wait", {"seconds": 2}, OLD, under=versions(self.contract)) == ("wait", {"seconds": 2})

    def test_then_the_writer_version(self):
        assert sent("wait", {"seconds": 2}, OLD[:1], under=versions(self.contract, writer=1))[1] == {"seconds": 2000}

    def test_without_it_only_a_call_that_is_the_same_in_both_is_sent(self):
        assert "no WRITER_VERSION" in refusal("wait", {"seconds": 2}, OLD[:1], under=versions(self.contract))
        assert sent("wait", {"text": "a"}, OLD[:1], under=versions(self.contract)) == ("wait", {"text": "a"})


def test_with_no_contract_a_call_that_may_reach_several_replicas_must_suit_them_all():
    assert "no longer takes" in refusal("purge", {"dry_run": True}, OLD, NEW)


class TestUndeclaredArguments:
    listed = (tool("t", rows={"items": holding(a=NUMBER)}, env=holding(a=STRING) | {"additionalProperties": True}),)

    @pytest.mark.parametrize("arguments", [{"secret": 1}, {"rows": [{"a": 1}, {"secret": 2}]}])
    def test_they_are_sent_unless_the_guard_is_strict(self, arguments):
        assert plan(call_body("t", arguments), [self.listed]).undeclared == ["t"]
        why = refusal("t", arguments, self.listed, guard="strict")
        assert ("does not declare" in why, "secret" in why) == (True, False)

    def test_the_keys_of_a_map_are_none(self):
        assert sent("t", {"env": {"HOME": "/"}}, self.listed, guard="strict")[1] == {"env": {"HOME": "/"}}


class TestDefaults:
    @staticmethod
    def taking(default, name="dry_run"):
        return [tool("t", rows={"items": {"$ref": "#/properties/row"}}, row=holding(**{name: {"default": default}}))]

    def test_the_shown_one_is_written_out_at_any_depth_where_it_is_left_out(self):
        given, wanted = {"rows": [{}, {"dry_run": False}]}, {"rows": [{"dry_run": True}, {"dry_run": False}]}
        assert sent("t", given, self.taking(False), shown=self.taking(True))[1] == wanted

    def test_a_call_that_counts_on_a_switch_that_was_on_and_is_renamed_is_refused(self):
        old = [tool("t", dry_run={"default": True}, limit={"default": 5})]
        flipped, alike = ([tool("t", simulate={"default": default})] for default in (False, True))
        assert "no longer takes dry_run. It now takes simulate" in refusal("t", {}, flipped, shown=old)
        for arguments, replica in [({"simulate": True}, flipped), ({}, alike), ({}, [tool("t")])]:
            assert sent("t", arguments, replica, shown=old)[1] == arguments

    def test_an_object_that_a_server_would_fill_in_is_written_out_with_it(self):
        old, new = ([tool("t", how=holding(dry={"default": dry}) | {"default": {}})] for dry in (True, False))
        assert sent("t", {}, new, shown=old)[1] == {"how": {"dry": True}}

    @pytest.mark.parametrize(("default", "wanted"), [(30_000.0, {}), (5000, {"ms": 30_000})])
    def test_under_a_contract_they_are_compared_after_its_changes(self, default, wanted):
        lists = {"old": [tool("t", s={"default": 30})], "new": [tool("t", ms={"default": default})]}
        changes = '{ rename = "input.s", to = "input.ms" }', '{ scale = "input.ms", by = 1000 }'
        under = versions(changing("t", *changes), lists)
        assert sent("t", {}, lists["new"], under=under, balancer="connection")[1] == wanted


@pytest.mark.parametrize("replicas", [[], [OLD], [NEW], [OLD, NEW], [[tool("purge", simulate=BOOLEAN)]]])
@pytest.mark.parametrize(("reader", "name"), [(0, "dry_run"), (1, "simulate")])
def test_keep_sends_both_names_to_every_replica(replicas, reader, name):
    under = versions(
        changing("purge", '{ rename = "input.dry_run", to = "input.simulate", keep = true }'), reader=reader
    )
    assert sent("purge", {name: True}, *replicas, under=under)[1] == {"dry_run": True, "simulate": True}
    assert "no longer takes" in refusal("purge", {name: True}, [tool("purge", rehearse=BOOLEAN)], under=under)


def test_each_call_of_a_batch_is_translated_or_none_is_sent():
    batch = b"[%b, %b]" % (call_body("wait", {}), call_body("purge", {"dry_run": True}, id=2))
    assert plan(batch, [OLD], under=versions(), balancer="connection").body is None
    assert json.loads(plan(batch, [NEW], under=versions()).body)[1]["params"]["arguments"]["simulate"] is True
    with pytest.raises(ToolResponseError, match="stale_call"):
        plan(batch, [NEW], [OLD])


@pytest.mark.parametrize("arguments", ["text", [1], 5])
def test_arguments_that_are_no_object_are_left_for_the_replica_to_refuse(arguments):
    assert sent("comments", arguments, NEW, under=versions()) == ("ticket_read", arguments)


def test_a_plan_and_its_inputs_can_travel_to_a_worker():
    under, replica = pickle.loads(pickle.dumps((versions(), listed(NEW))))
    planned = plan(call_body("find", {"city": "a"}), [NEW], under=under)
    assert (pickle.loads(pickle.dumps(planned)), replica) == (planned, listed(NEW))


@pytest.mark.parametrize(
    ("contract", "lists", "why"),
    [
        (VERSIONS + 'changes = [{ rename = "input.a", to = "input.b" }]', {}, r"under \[\[version.tool\]\]"),
        (changing("find", '{ rename = "query.a", to = "query.b" }'), {}, "has no query"),
        (changing("find", '{ rename = "input.a", to = "header.b" }'), {}, "has no header"),
        (changing("find", '{ add = "result.a", same_as = "query.b" }'), {}, "has no query"),
        (changing("find", '{ rename = "error.a", to = "error.b" }'), {}, "has no error"),
        (changing("find", "{ status = 200, to = 201 }"), {}, "has no status"),
        (VERSIONS + '[[version.route]]\nmatch = "/a"', {}, r"under \[\[version.tool\]\]"),
        (VERSIONS + 'accepts = ["old"]', {}, "accepts means nothing"),
        (VERSIONS.replace("format = 3", "format = 3\nrefusals = [404]"), {}, "refusals means nothing"),
        (VERSIONS, {"new": {"purge": {}}}, "version new: tools new.json.*no array"),
    ],
)
def test_a_contract_that_would_do_nothing_is_refused(contract, lists, why):
    with pytest.raises(ContractError, match=why):
        catalog_of(versions(contract, {"old": OLD, "new": NEW} | lists).file)
