"""`check` and `convert` under a contract of a tool's own versions, run in this process."""

import json

import pytest
from click.testing import CliRunner

from proxy.cli import main
from tests.contracts import contract, versions
from tests.contracts import route as route_of
from tests.harness import free_port


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(text, *arguments, files=None, stdin=None, **settings):
        for name, content in {"c.toml": text, **(files or {})}.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        tool = {"QWEN_TOOL_T_ENVELOPE": "none", "QWEN_TOOL_T_CONTRACTS_FILE": "c.toml"} if text else {}
        pod = {"QWEN_CONTRACT_CODE": "true", "QWEN_LISTEN": f"127.0.0.1:{free_port()}"}
        return CliRunner().invoke(main, arguments, stdin, tool | pod | settings, catch_exceptions=False)

    return command


SAMPLE = 'samples = ["new.json"]\n'
STEPS = "class Twice:\n    up = lambda n: n * 2\n    down = lambda n: n // 2\n"


@pytest.mark.parametrize(
    ("change", "sample"),
    [
        ('index = "result.rows", by = "id"', {"rows": {"a": {"n": 1}}}),
        ('split = "result.rows", on = ","', {"rows": ["a", "b"]}),
        ('convert = "result.rows", with = "steps.py:Twice"', {"rows": 4}),
        ('add = "result.rows.b", same_as = "result.a"', {"a": 1, "rows": {"b": 1}}),
        ('add = "result.rows.q", same_as = "query.q"', {"rows": {"q": "a"}}),
        ('map = "result.rows", values = { a = "x", b = "x" }, back = { x = "a" }', {"rows": "x"}),
    ],
)
def test_each_kind_of_change_passes_on_its_sample_and_fails_if_misspelt(run, change, sample):
    files = {"new.json": sample, "steps.py": STEPS}
    assert run(contract(change) + SAMPLE, "check", files=files).exit_code == 0
    ran = run(contract(change.replace("rows", "rwos")) + SAMPLE, "check", files=files)
    assert (ran.exit_code, "touches nothing" in ran.stdout) == (1, True)


def test_a_routes_sample_meets_that_routes_changes_and_those_of_its_version(run):
    route = '[[version.route]]\nmatch = "GET /v2/a?k={k}"\nwas = "GET /a/{k}"\nlinks = ["result.url"]\n' + SAMPLE
    text = contract(['rename = "result.a", to = "result.b"', "status = 200, to = 201"]) + route
    text += 'changes = [{ add = "result.c", default = 1 }]'
    assert run(text, "check", files={"new.json": {"b": 1, "c": 1, "url": "/v2/a?k=1"}}).exit_code == 0
    assert "result.c has no place" in run(text, "check", files={"new.json": {"b": 1, "c": 2}}).stdout


ERRORS = contract(['add = "error.hint", default = ""', 'rename = "error.message", to = "error.detail"'])


def test_a_file_is_an_error_by_its_status(run):
    files = {"e.json": {"detail": "x", "hint": "y"}}
    assert run(ERRORS, "check", "--tool", "t", "e.json", files=files).exit_code == 0
    assert "error.hint has no place" in run(ERRORS, "check", "--tool", "t", "--status", "404", "e.json").stdout
    assert run(ERRORS, "convert", "--tool", "t", "--status", "404", "e.json").stdout == '{"message":"x"}\n'
    assert json.loads(run(ERRORS, "convert", "--tool", "t", "e.json").stdout) == files["e.json"]


def test_convert_takes_values_and_the_offset_from_the_route(run):
    route = '[[version.route]]\nmatch = "GET /rows"\n'
    route += 'changes = [{ rename = "result", to = "result.rows" }, { add = "result.q", same_as = "query.q" }]\n'
    route += 'pages = { items = "result.rows", total = "result.total", send = "query.skip" }'
    options = "--tool", "t", "--to-version", "2", "--route", "GET /rows?q=a&skip=1"
    ran = run(contract([]) + route, "convert", *options, stdin="[1, 2, 3]")
    assert json.loads(ran.stdout) == {"rows": [2, 3], "q": "a", "total": 3}


WRAPPED = 'rename = "result", to = "result.rows"'
PAGE = {"rows": [1], "total": 1}


@pytest.mark.parametrize(
    ("changes", "sample", "status"),
    [
        (WRAPPED, PAGE, 1),
        (WRAPPED, {"rows": [], "next": None}, 1),
        (WRAPPED, {"rows": [1], "meta": {"hasMore": False}}, 1),
        (WRAPPED, {"rows": [1], "nextPageToken": ""}, 1),
        ([WRAPPED, 'add = "result.total", default = 1'], PAGE, 1),
        ([WRAPPED, 'rename = "result.rows", to = "result.items"'], {"items": [1], "cursor": "a"}, 1),
        ('rename = "result.hits", to = "result.hits.rows"', {"hits": PAGE}, 1),
        ('rename = "result[]", to = "result[].rows"', [PAGE], 1),
        (f"{WRAPPED}, lossy = true", PAGE, 0),
        ([WRAPPED, 'add = "result.total", default = 1, lossy = true'], PAGE, 0),
        (WRAPPED, {"rows": [{"total": 1}], "took": 3}, 0),
        (WRAPPED, {"rows": {"id": 1}, "total": 1}, 0),
        ('rename = "result.hits", to = "result.hits.rows"', {"hits": {"rows": [1]}, "total": 1}, 0),
    ],
)
def test_a_list_may_not_be_taken_out_of_its_page(run, changes, sample, status):
    ran = run(contract(changes) + SAMPLE, "check", "--allow-loss", files={"new.json": sample})
    assert (ran.exit_code, "only its first page" in ran.stdout) == (status, bool(status))


def test_a_check_that_fails_only_for_a_loss_names_the_option_that_allows_it(run):
    ran = run(contract(f"{WRAPPED}, lossy = true") + SAMPLE, "check", files={"new.json": PAGE})
    assert (ran.exit_code, "add --allow-loss" in ran.stdout) == (1, True)


def test_a_schema_or_a_file_shows_the_page_too_and_pages_mends_it(run):
    schema = {"properties": {"rows": {"type": "array"}, "has_more": {"type": "boolean"}}}
    route = contract([]) + f'[[version.route]]\nmatch = "GET /rows"\nchanges = [{{ {WRAPPED} }}]\n'
    assert run(route + 'result_schema = "s.json"', "check", files={"s.json": schema}).exit_code == 1
    arguments = "check", "--allow-loss", "--tool", "t", "--route", "GET /rows", "page.json"
    assert run(route, *arguments, files={"page.json": PAGE}).exit_code == 1
    pages = 'pages = { items = "result.rows", total = "result.total", send = "query.skip" }'
    assert run(route + pages, *arguments).exit_code == 0


def test_a_route_of_format_2_that_hides_a_request_change_is_warned_of(run):
    text = contract('rename = "query.n", to = "query.limit"').replace("format = 3", "format = 2")
    ran = run(text + '[[version.route]]\nmatch = "/a"', "check", "--json")
    assert (ran.exit_code, "query.n" in json.loads(ran.stdout)["warnings"][0]) == (0, True)


def test_a_sample_call_that_would_lose_a_value_fails_offline(run):
    text = contract('remove = "query.dry", default = "no"')
    for value, status in (("no", 0), ("yes", 1)):
        settings = {"QWEN_TOOL_T_WRITER_VERSION": "2", "QWEN_TOOL_T_SAMPLE_ROUTE": f"GET /a?dry={value}"}
        assert run(text, "check", **settings).exit_code == status


URL = {"QWEN_TOOL_SHOP_URL": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("settings", "meant"),
    [
        ({"QWEN_TOOL_SHOP_CONTRACT_FILE": "c.toml"}, "QWEN_TOOL_SHOP_CONTRACTS_FILE"),
        ({"QWEN_READY_GAET": "true"}, "QWEN_READY_GATE"),
        ({"QWEN_TOOL_SOHP_ENVELOPE": "none"}, "QWEN_TOOL_SHOP_*"),
        ({"QWEN_TOOL_SHOPS_URL": "http://127.0.0.1:9"}, None),
        ({"QWEN_TOOL_V1_ENVELOPE": "none", "QWEN_TOOL_V12_ENVELOPE": "none"}, None),
        ({"QWEN_SERVICE_HOST": "10.0.0.1", "http_proxy": "socks5://a"}, None),
    ],
)
def test_a_name_that_is_nearly_right_fails(run, settings, meant):
    ran = run("", "check", **URL, **settings)
    assert (ran.exit_code, f"did you mean {meant}?" in ran.stderr) == ((2, True) if meant else (0, False))


def test_live_sends_the_sample_route_in_its_form_and_names_the_tools_that_it_skips(run, upstream):
    upstream.answer(b"{}")
    text = contract([]) + '[[version.route]]\nmatch = "GET /v2/find"\nwas = "GET /find"'
    tool = {"URL": upstream.url, "WRITER_VERSION": "2", "SAMPLE_ROUTE": "GET /find?q=a"}
    settings = {f"QWEN_TOOL_T_{name}": value for name, value in tool.items()}
    ran = run(text, "check", "--live", **settings, QWEN_TOOL_QUIET_URL=upstream.url)
    assert (ran.exit_code, [(each.command, each.path) for each in upstream.requests]) == (0, [("GET", "/v2/find?q=a")])
    assert "quiet: skipped" in ran.stderr


@pytest.mark.parametrize(
    ("route", "said"),
    [
        ("GET /users/:id", ":id matches only itself"),
        ("GET /users/<int:id>/posts", "<int:id> matches only itself"),
        ("/users/[id]", "[id] matches only itself"),
        ("/users/${id}", "${id} matches only itself"),
        ("GET /users?id=<id>", "<id> matches only itself"),
        ("GTE /users", "GTE is no known method"),
        ("POST /jobs/{id}:cancel", None),
        ("POST /v1/things:batch", None),
        ("GET /:x:/%3Aid/:/timeline", None),
        ("PROPFIND /files/$metadata/a:b", None),
        ("LIST /v1/secret", None),
    ],
)
def test_a_route_that_no_call_would_match_is_refused(run, route, said):
    ran = run(versions("", route_of(route)), "check")
    assert (ran.exit_code, (said or "") in ran.stderr) == (2 if said else 0, True)


def test_such_a_route_in_an_older_file_loads_with_a_warning(run):
    ran = run(versions("", route_of("GET /users/:id")).replace("format = 3", "format = 2"), "check")
    assert (ran.exit_code, ":id matches only itself" in ran.stderr) == (0, True)


def test_a_misspelt_kind_of_change_is_named(run):
    assert "this has renam, to" in run(contract('renam = "result.a", to = "result.b"'), "check").stderr


@pytest.mark.parametrize(
    ("refusal", "warns"), [("404", True), ("422", True), ("405", False), ('{ status = 404, body = "^$" }', False)]
)
def test_a_refusal_that_a_call_which_ran_could_give_is_warned_of(run, refusal, warns):
    ran = run(contract([], head=f"refusals = [{refusal}]"), "check")
    assert (ran.exit_code, "would be sent again" in ran.stderr) == (0, warns)


def renaming(to, match="GET /orders/{id}", old="order_id"):
    return versions("", route_of(match, None, f'rename = "result.{old}", to = "result.{to}"'))


@pytest.mark.parametrize(("to", "status"), [("orderId", 0), ("orderID", 1)])
def test_a_file_counts_as_a_sample_of_its_route(run, to, status):
    options = "--tool", "t", "--route", "GET /orders/1", "s.json"
    ran = run(renaming(to), "check", *options, files={"s.json": {"total": 2.5, "orderId": 1}})
    assert (ran.exit_code, "touches nothing" in ran.stdout) == (status, bool(status))


@pytest.mark.parametrize(
    ("text", "answer", "status", "said"),
    [
        (renaming("orderId"), b'{"orderId": 1}', 0, ""),
        (renaming("orderId"), b'{"order_id": 1}', 0, ""),
        (renaming("orderID"), b'{"orderId": 1}', 1, "spelt nearly like"),
        (renaming("orderId", old="ordre_id"), b'{"order_id": 1}', 1, "spelt nearly like ordre_id"),
        (renaming("orderId"), b'{"total": 1, "order_ids": []}', 0, "so it is untried"),
        (renaming("addressLine2", old="address_line2"), b'{"addressLine1": "x"}', 0, "so it is untried"),
        (renaming("parentId", old="parent_id"), b'{"parent_ids": [], "payment_id": 1}', 0, "so it is untried"),
        (renaming("orderId", "GET /ordres/{id}"), b'{"orderId": 1}', 0, "matches no route"),
        (renaming("orderId"), b"<!doctype html><p>Log in", 1, "the answer is HTML"),
    ],
)
def test_live_holds_the_contract_against_the_answer(run, upstream, text, answer, status, said):
    upstream.answer(answer, content_type="text/html" if answer.startswith(b"<") else "application/json")
    ran = run(text, "check", "--live", QWEN_TOOL_T_URL=upstream.url, QWEN_TOOL_T_SAMPLE_ROUTE="GET /orders/1")
    assert (ran.exit_code, said in ran.output, "Warning" in ran.output) == (status, True, bool(said and not status))


SCALE = 'scale = "result.amount", by = 100'
CHARGE = route_of("POST /charge", None, SCALE)


@pytest.mark.parametrize(
    ("text", "settings", "status"),
    [
        (versions("", CHARGE), {}, 1),
        (contract(SCALE) + SAMPLE, {}, 1),
        (contract(SCALE), {}, 0),
        (versions("", CHARGE), {"QWEN_TOOL_T_WRITER_VERSION": "1"}, 0),
        (versions("", CHARGE), {"QWEN_TOOL_T_MODE": "observe"}, 0),
        (versions("", CHARGE, head='version_from = "header:V"'), {}, 0),
        (versions("", route_of("POST /v2/charge", "POST /charge", SCALE), head="refusals = [405]"), {}, 0),
        (versions("", route_of("POST /charge", None, SCALE, 'rename = "result.a", to = "result.b"')), {}, 0),
    ],
)
def test_a_contract_whose_answers_can_only_be_ambiguous_fails(run, text, settings, status):
    ran = run(text, "check", files={"new.json": {"amount": 100}}, QWEN_TOOL_T_URL="http://shop", **settings)
    assert (ran.exit_code, "leaves no trace" in ran.stdout) == (status, bool(status))


def test_two_tools_with_one_url_are_warned_of_where_the_url_chooses_the_tool(run):
    tools = {"QWEN_TOOL_A_URL": "http://shop", "QWEN_TOOL_B_URL": "http://shop"}
    assert "same URL" not in run("", "check", **tools).stderr
    assert "reaches only a" in run("", "check", **tools, QWEN_PROXY_LISTEN="127.0.0.1:0").stderr
