"""The `derive` command: what it reads, and the contract that it prints."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from proxy.cli import main
from shims.contracts import file

OLD = [{"per_page": n, "label": f"row {n}"} for n in range(12)]
NEW = [{"perPage": n, "caption": f"row {n}"} for n in range(12)]
RESPELLING = {"rename": "result.per_page", "to": "result.perPage"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(values, ending="\n"):
    return "".join(json.dumps(value) + ending for value in values)


def derive(old, new, *options, names=("old.json", "new.json")):
    for name, content in zip(names, (old, new), strict=True):
        text = (
            lines(content)
            if isinstance(content, list)
            else json.dumps(content)
            if isinstance(content, dict)
            else content
        )
        Path(name.partition("#")[0]).write_bytes(text.encode() if isinstance(text, str) else text)
    return CliRunner().invoke(main, ["derive", *options, *names], catch_exceptions=False)


def newest(text):
    """The last version's table, in a contract that a sidecar would take."""
    file.parse("draft", text.encode(), lambda name: Path(name).read_bytes())
    return tomllib.loads(text)["version"][-1]


def confirmed(text):
    """With the `#` taken from each guess."""
    text = re.sub(r"(?m)^# guess: .*\n((?:# .*\n)+)", lambda block: re.sub(r"(?m)^# ", "", block[1]), text)
    return re.sub(r"(?m)^  # (.*# guess: )", r"  \1", text)


def test_a_guess_is_a_comment_until_it_is_confirmed():
    ran = derive(OLD, NEW, "--names", "2024-06", 'the "next"')
    assert (ran.exit_code, ran.stderr) == (1, "1 proven, 1 guessed, 0 unexplained.\n")
    assert newest(ran.stdout) == {"name": 'the "next"', "samples": ["new.json"], "changes": [RESPELLING]}
    assert newest(confirmed(ran.stdout))["changes"][1] == {"rename": "result.label", "to": "result.caption"}


def test_json_lists_what_is_open():
    report = json.loads(derive([each | {"gone": True} for each in OLD], NEW, "--json").stdout)
    assert (len(report["guesses"]), report["unexplained"]) == (1, ["result.gone is gone"])
    assert newest(report["contract"])["changes"] == [RESPELLING]


def test_users_text_stays_text():
    key = 'a"\\\n\x7f# é\u2028😀'
    old, new = ([{key: value} for value in (key, first, "x") * 4] for first in ("\x1b[2J", "]\n"))
    (change,) = newest(derive(old, new, "--paired").stdout)["changes"]
    assert change == {"map": 'result."{}"'.format(key.replace('"', '""')), "values": {"\x1b[2J": "]\n"}}


SAVED = {
    "CRLF, blank lines and no last one": ("\r\n" + lines(NEW, "\r\n\r\n")).rstrip().encode(),
    "a byte-order mark": lines(NEW).encode("utf-8-sig"),
    "UTF-16": lines(NEW, "\r\n").encode("utf-16"),
    "files that were joined": b"".join(lines([each]).encode("utf-8-sig") for each in NEW),
    "indented answers in a row": "".join(json.dumps(each, indent=2) + "\n" for each in NEW).encode(),
    "envelopes": lines({"schema_version": "v2.1", "state": "completed", "result": each} for each in NEW).encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_samples_read_the_same_however_they_were_saved(data):
    ran = derive(OLD, data, "--paired")
    assert (ran.exit_code, len(newest(ran.stdout)["changes"])) == (0, 2)


def test_xml_is_compared_with_xml_and_with_json():
    old = "<list>{}</list>".format("".join(f"<row><wait>{n}</wait></row>" for n in range(4)))
    new = old.replace("</wait>", "000</wait>").replace(">0000<", ">0<").replace("wait", "ms")
    assert newest(derive(old, new.encode("utf-16"), "--paired").stdout)["changes"] == [
        {"rename": "result.list.row[].wait", "to": "result.list.row[].ms"},
        {"scale": "result.list.row[].ms", "by": 1000},
    ]
    text = derive(old, {"rows": [{"wait": n} for n in range(4)]}, "--paired").stdout
    assert (tomllib.loads(text)["xml_root"], newest(text)["changes"]) == (
        "list",
        [{"rename": "result.row", "to": "result.rows"}],
    )


def test_a_pointer_into_openapi_is_named_as_it_was_given():
    api = "openapi: 3.0.3\ncomponents: {schemas: {Page: {properties: {%s: {type: integer, nullable: true}}}}}"
    names = "old.yaml#/components/schemas/Page", "new.yaml#/components/schemas/Page"
    ran = derive(api % "per_page", api % "perPage", names=names)
    assert (ran.exit_code, newest(ran.stdout)) == (
        0,
        {"name": "new", "result_schema": names[1], "changes": [RESPELLING]},
    )


def tools(**arguments):
    def schema(names):
        fields = {name: {"enum": ["get", "get_labels"]} if name == "method" else {"type": "string"} for name in names}
        return {"type": "object", "properties": fields, "required": names}

    return {"tools": [{"name": name, "inputSchema": schema(names.split())} for name, names in arguments.items()]}


def test_renamed_and_merged_tools_are_guesses():
    old = tools(get_issue="issue_no", get_issue_labels="issue_no", run_code="code", close_tab="tabIdx", ping="")
    new = tools(issue_read="method issueNo", run_code_unsafe="code", close_tab="tabId", other="x")
    ran, respelling = derive(old, new), [{"rename": "input.issue_no", "to": "input.issueNo"}]
    assert (ran.exit_code, newest(ran.stdout)["tool"]) == (1, [{"name": "close_tab", "changes": []}])
    assert '# [[version.tool]]\n# name = "ping"\n# removed = true\n' in ran.stdout
    assert newest(confirmed(ran.stdout))["tool"] == [
        {"name": "issue_read", "was": "get_issue", "with": {"method": "get"}, "changes": respelling},
        {"name": "issue_read", "was": "get_issue_labels", "with": {"method": "get_labels"}, "changes": respelling},
        {"name": "run_code_unsafe", "was": "run_code"},
        {"name": "close_tab", "changes": [{"rename": "input.tabIdx", "to": "input.tabId"}]},
    ]


def drafted_for(old, new, old_extra=None, new_extra=None):
    """For a tool with the argument `a`, as the new list requires it, or with none where the schema is None."""

    def listed(schema, extra, required):
        arguments = {"properties": {"a": schema}, "required": required} if schema else {}
        return {"tools": [{"name": "t", "inputSchema": {"type": "object"} | arguments} | (extra or {})]}

    ran = derive(listed(old, old_extra, ["a"]), listed(new, new_extra, ["a"]))
    return ran.exit_code, ran.stdout


COUNT = {"type": "integer", "minimum": 1}
REPORTED = {
    "note: the default of input.a was 1, and is 2": (0, COUNT | {"default": 1}, COUNT | {"default": 2}),
    'note: the description of input.a was "Rows.", and is "Pages."': (
        0,
        COUNT | {"description": "Rows."},
        COUNT | {"description": "Pages."},
    ),
    "unexplained: input.a was described in days, and is in hours": (
        1,
        COUNT | {"description": "Days."},
        COUNT | {"description": "Hours."},
    ),
    "note: its readOnlyHint is now false": (0, COUNT, COUNT, {"annotations": {"readOnlyHint": True}}),
    'unexplained: input.a has lost the value "x"': (1, {"enum": ["x", "y"]}, {"enum": ["y"]}),
    '# { add = "input.a", default = 5 },  # new: it is required': (0, None, COUNT | {"default": 5}),
    "unexplained: input.a is new and required": (1, None, COUNT),
}


@pytest.mark.parametrize(("line", "case"), REPORTED.items())
def test_what_changes_the_meaning_of_a_tools_call_is_reported(line, case):
    status, text = drafted_for(*case[1:])
    assert (status, line in text) == (case[0], True)


def test_a_hint_that_is_only_spelled_out_has_not_changed():
    assert "Hint" not in drafted_for(COUNT, COUNT, None, {"annotations": {"destructiveHint": True}})[1]


@pytest.mark.parametrize("default", [0, None, "5"])
def test_no_add_is_offered_with_a_default_that_its_schema_refuses(default):
    assert "add =" not in drafted_for(None, COUNT | {"default": default})[1]


API = """openapi: 3.0.3
info: {title: Shop, version: "1"}
paths:
  /rows:
    get:
      responses:
        200: {content: {application/json: {schema: {properties: {%s: {type: integer}}}}}}
"""


@pytest.mark.parametrize(("name", "encoding"), [("new.YML", "utf-8-sig"), ("new.yaml", "utf-16"), ("new", "utf-8")])
def test_a_document_reads_the_same_however_it_was_saved(name, encoding):
    ran = derive(API % "per_page", (API % "perPage").replace("\n", "\r\n").encode(encoding), names=("old.yaml", name))
    assert (ran.exit_code, newest(ran.stdout)["route"]) == (0, [{"match": "GET /rows", "changes": [RESPELLING]}])


def test_a_route_that_has_not_changed_is_kept_from_a_wider_one_that_has():
    def shape(name):
        return {"result": {"types": ["object"]}, f"result.{name}": {"types": ["number"], "required": True}}

    routes = [{"route": route, "before": shape("per_page")} for route in ("GET /users/*", "GET /users/me", "GET /x")]
    routes[0]["after"] = shape("perPage")
    ran = CliRunner().invoke(main, ["derive", "--shapes", "-"], input=json.dumps({"tool": "a", "routes": routes}))
    assert newest(ran.stdout)["route"] == [
        {"match": "GET /users/me", "inherit": False},
        {"match": "GET /users/*", "changes": [RESPELLING]},
    ]


BAD = {
    "new.json: it is empty": (" \n",),
    "new.json: it is not JSON: line 2, column 6: ": (lines(NEW[:1]) + '{"a": ',),
    "line 1: an object has the same key twice": ('{\n"a": 1, "a": 2}',),
    "new.json: byte 2 is not utf-8": (b'{"\xe9": 1}',),
    "new.json: it has no operation under `paths`": ({"openapi": "3.1.0", "info": {}},),
    "only one of old.json and new.json is an OpenAPI document": ({"swagger": "2.0", "paths": {"/a": {"get": {}}}},),
    "new.json: it is OpenAPI 4.0.0; allowed": ({"openapi": "4.0.0", "info": {}},),
    "new.json: at #/paths/~1a: `get` must be an object": ({"swagger": "2.0", "paths": {"/a": {"get": "all"}}},),
    "new.json: at #/paths/~1a/parameters/0: a parameter needs `name` and `in`": (
        {"swagger": "2.0", "paths": {"/a": {"parameters": [{"name": "x"}], "get": {}}}},
    ),
    "new.json: at #/paths/~1a: it refers to another file, a.yaml": (
        {"swagger": "2.0", "paths": {"/a": {"$ref": "a.yaml"}}},
    ),
    "`in` is 'Query'; allowed: query": (
        {"swagger": "2.0", "paths": {"/a": {"get": {"parameters": [{"name": "x", "in": "Query"}]}}}},
    ),
    "line 3, column 1": ("openapi: 3.0.3\npaths: [\n",),
    "half of a surrogate pair": ([{"per_page": n, "\ud800": f"row {n}"} for n in range(12)], "--paired"),
    "new.json: tool 1 has no name": ({"tools": [{"inputSchema": {}}]},),
    "only one of old.json and new.json is a list of MCP tools": (tools(a="b"),),
    "as many payloads in old.json (12) as in new.json (11)": (NEW[1:], "--paired"),
    "--paired is for payloads, and new.json has none": ({"$schema": "x"}, "--paired"),
    "no sample has result.nope": (NEW, "--paired", "--ignore", "nope"),
    "--ignore needs --paired": (NEW, "--ignore", "label"),
    "two different names": (NEW, "--names", "a", "a"),
    "either OLD and NEW, or --shapes": (NEW, "--shapes", "old.json"),
}


@pytest.mark.parametrize(("message", "given"), BAD.items())
def test_bad_input_is_named(message, given):
    ran = derive(OLD, *given)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr
