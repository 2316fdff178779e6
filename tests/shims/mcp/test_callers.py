"""A server whose list differs by credentials, under a contract whose snapshots one caller has taken."""

import json

import pytest

from tests.shims.mcp.in_process import answer_to, sent, versions
from tests.shims.mcp.releases import BOOLEAN, STRING, VERSIONS, tool

CONTRACT = f"""{VERSIONS}
[[version.tool]]
name = "deploy"
changes = [{{ rename = "input.dry_run", to = "input.simulate" }}, {{ rename = "input.project", to = "input.app" }}]
"""


def list_of(who, version):
    flag, project = ("dry_run", "project") if version == "old" else ("simulate", "app")
    choice = STRING | {"enum": [f"{who}-prod", f"{who}-dev"], "default": f"{who}-dev"}
    return [
        tool("deploy", **{flag: BOOLEAN, project: choice}) | {"description": f"Deploys for {who}."},
        tool("wipe", confirm=BOOLEAN | {"default": who == "admin"}, **{f"only_{who}": STRING}),
    ]


def contract(reader=0):
    return versions(CONTRACT, {version: list_of("admin", version) for version in ("old", "new")}, reader)


@pytest.mark.parametrize("replica", ["old", "new"])
@pytest.mark.parametrize(("reader", "version"), [(0, "old"), (1, "new")])
def test_a_caller_is_shown_its_own_schemas_in_the_reader_s_version(replica, reader, version):
    response = json.dumps({"id": 1, "result": {"tools": list_of("bob", replica)}}).encode()
    answer = answer_to(b'{"id": 1, "method": "tools/list"}', response, under=contract(reader))
    assert json.loads(answer.body or response)["result"]["tools"] == list_of("bob", version)


@pytest.mark.parametrize("replica", ["old", "new"])
@pytest.mark.parametrize("shown", [None, list_of("bob", "old"), list_of("bob", "new")])
@pytest.mark.parametrize(("name", "arguments"), [("deploy", {}), ("wipe", {"only_bob": "a"})])
def test_a_call_gets_none_of_the_taker_s_defaults(replica, shown, name, arguments):
    options = {"under": contract(), "shown": shown, "guard": "strict"}
    assert sent(name, arguments, list_of("bob", replica), **options) == (name, arguments)


def test_a_default_that_the_caller_itself_was_shown_outlives_a_release_that_no_snapshot_has():
    later = [tool("wipe", confirm=BOOLEAN | {"default": True})]
    assert sent("wipe", {}, later, under=contract(), shown=list_of("bob", "old"))[1] == {"confirm": False}
