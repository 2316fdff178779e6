"""Routes that move, and the changes that apply to a call on its way."""

import pytest

from shims import ToolResponseError
from shims.contracts.file import ContractError
from shims.http import links
from tests.contracts import deliver, forms_of, route, source_of, versions


def sent(text, call, version, writer):
    [form] = forms_of(source_of(text, writer=writer - 1), call, version)
    return form


# A route before and after, and one call in each.
MOVES = [
    ("POST /settings", "PATCH /settings", "POST /settings?a=1", "PATCH /settings?a=1"),
    ("/v3alpha/{rest...}", "/v3/{rest...}", "PUT /v3alpha/kv/a%2Fb/", "PUT /v3/kv/a%2Fb/"),
    ("/v3alpha/{rest...}", "/v3/{rest...}", "GET /v3alpha", "GET /v3"),
    ("GET /{table}.json", "GET /tables/{table}", "GET /a.b.json", "GET /tables/a.b"),
    ("GET /indexes/{i}/tasks", "GET /tasks?uid={i}", "GET /indexes/a%26b%2Fc/tasks?n=1", "GET /tasks?n=1&uid=a%26b%2Fc"),
    ("GET /done", "GET /tasks?state=done", "GET /done", "GET /tasks?state=done"),
    ("GET /a/{x}/{y}", "GET /b/{y}/{x}", "GET /a/1/%E6%9D%AD", "GET /b/%E6%9D%AD/1"),
]  # fmt: skip


@pytest.mark.parametrize(("was", "match", "old", "new"), MOVES)
def test_a_call_moves_in_both_directions_and_its_text_stays_text(was, match, old, new):
    text = versions("", route(match, was))
    assert (sent(text, old, 1, 2), sent(text, new, 2, 1)) == (new, old)


@pytest.mark.parametrize("query", ["uid=..", "uid=", "uid=%2F", "uid=a%2F", "uid=a&uid=b"])
def test_a_value_that_no_path_can_hold_is_refused(query):
    with pytest.raises(ToolResponseError, match="bad_request"):
        sent(versions("", route("GET /tasks?uid={i}", "GET /indexes/{i}/tasks")), f"GET /tasks?{query}", 2, 1)


def test_a_call_is_followed_through_every_version():
    text = versions("", route("POST /b", "POST /a", 'rename = "input.x", to = "input.y"'), route("PUT /c", "POST /b"))
    assert sent(text, 'POST /a {"x":1}', 1, 3) == 'PUT /c {"y":1}'
    assert sent(text, 'PUT /c {"y":1}', 3, 1) == 'POST /a {"x":1}'
    assert sent(text, 'POST /other {"x":1}', 1, 3) == 'POST /other {"x":1}'


def test_a_value_moves_between_the_query_and_the_body():
    text = versions("", route("POST /find", "GET /find", 'rename = "query.q", to = "input.text"'))
    assert sent(text, "GET /find?q=a%22b", 1, 2) == 'POST /find {"text":"a\\"b"}'
    assert sent(text, 'POST /find {"text":"a&b"}', 2, 1) == "GET /find?q=a%26b"
    assert sent(text, "GET /find", 1, 2) == "POST /find {}"
    with pytest.raises(ToolResponseError, match="bad_request"):
        sent(text, 'POST /find {"text":"a","more":1}', 2, 1)


@pytest.mark.parametrize(("method", "want"), [("POST", '{"a":1,"b":0}'), ("PATCH", '{"a":1}')])
def test_a_patch_gets_no_default(method, want):
    text = versions("", 'changes = [{ add = "input.b", default = 0 }]')
    assert sent(text, f'{method} /x {{"a":1}}', 1, 2) == f"{method} /x {want}"


@pytest.mark.parametrize(("own", "want"), [("", '{"a":1,"c":2,"e":3}'), ("inherit = false", '{"b":1,"c":2,"f":3}')])
def test_the_versions_changes_and_those_of_every_matching_route_apply(own, want):
    def renaming(old, new):
        return f'rename = "result.{old}", to = "result.{new}"'

    routes = route("GET /rows/*", None, renaming("c", "d")) + f"{own}\n" + route("/{all...}", None, renaming("e", "f"))
    source = source_of(versions("", f"changes = [{{ {renaming('a', 'b')} }}]\n{routes}"))
    assert deliver(source, '{"b":1,"d":2,"f":3}', route=("GET", "/rows/7")) == (want, [])


@pytest.mark.parametrize(
    ("target", "want"), [("/v2/rows?limit=5&k=%2F", "/v1/rows?n=5&k=%2F"), ("/docs?limit=5", "/docs?limit=5")]
)
def test_a_link_comes_back_as_the_readers_route(target, want):
    text = versions("", route("GET /v2/rows", "GET /v1/rows", 'rename = "query.n", to = "query.limit"'))
    assert links.moved(source_of(text).contract_file.lineages, [1], 0, target) == want


@pytest.mark.parametrize(
    ("match", "was", "message"),
    [
        ("GET /a/{x}", "GET /b/{y}", "cannot become it"),
        ("GET /{rest...}/a", None, "must be a whole segment, and the last"),
        ("GET /{a}{b}", None, "nothing between them"),
        ("GET /{a}/{a}", None, "twice"),
        ("GET /a{", None, "brace"),
        ("rows", None, "is not a route"),
    ],
)
def test_a_pattern_that_can_mean_nothing_is_refused(match, was, message):
    with pytest.raises(ContractError, match=f"^c.toml: version 2: route .*{message}"):
        source_of(versions("", route(match, was)))
