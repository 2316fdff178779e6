"""`check --har`, run in this process against a real server."""

import base64
import gzip
import itertools
import json
import threading
import zlib
from urllib.parse import parse_qs, urlsplit

import pytest
from click.testing import CliRunner

from proxy.cli import main
from tests.harness import free_port
from tests.recordings import archive, entry, pairs

HEAD = """format = 3
refusals = [405, { status = 404, body = "no such route" }]
[[version]]
name = "old"
strict = true
[[version]]
name = "new"
strict = true
"""
MOVED = '[[version.route]]\nmatch = "/v2/{rest...}"\nwas = "/v1/{rest...}"\n'
RENAMED = MOVED + 'changes = [{ rename = "result.name", to = "result.title" }]\n'
PAGED = '[[version.route]]\nmatch = "GET /rows"\nchanges = [{ rename = "result", to = "result.rows" }]\n'
PAGES = 'pages = { items = "result.rows", total = "result.total", send = "query.skip" }\n'
NEW = {"WRITER_VERSION": "new"}


@pytest.fixture
def check(tmp_path, upstream):
    def run(contract, entries, *options, tool=None, name="calls.har"):
        (tmp_path / "c.toml").write_text(HEAD + contract)
        (tmp_path / name).write_bytes(entries if isinstance(entries, bytes) else archive(*entries).encode())
        settings = {"URL": upstream.url, "CONTRACTS_FILE": str(tmp_path / "c.toml")} | (tool or {})
        variables = {f"QWEN_TOOL_T_{name}": value for name, value in settings.items()}
        arguments = ["check", "--har", str(tmp_path / name), *options]
        return CliRunner().invoke(main, arguments, env=variables, catch_exceptions=False)

    return run


def serve(upstream, answer):
    """`answer` gives a JSON value for a path and a query, or None to refuse."""

    def script(request):
        url = urlsplit(request.path)
        value = answer(url.path, {name: values[0] for name, values in parse_qs(url.query).items()})
        request.reply(b"no such route", 404) if value is None else request.reply(json.dumps(value).encode())

    upstream.script = script


def found(ran):
    calls = json.loads(ran.stdout)["calls"]
    return [f"{each['kind']}: {each['message']}" for call in calls for each in call["findings"]]


def sent(upstream):
    return [f"{request.command} {request.path}" for request in upstream.requests]


def test_the_table_has_each_call_its_forms_and_the_routes_that_none_reached(check, upstream):
    contract = (
        MOVED + 'changes = [{ rename = "input.n", to = "input.count" }, { rename = "query.q", to = "query.text" }]\n'
    )
    contract += '[[version.route]]\nmatch = ["GET /health", "GET /helth"]\n'
    order = entry(f"{upstream.url}/v1/orders?q=a", {}, "POST", sent={"n": 1})
    ran = check(contract, [order, entry(f"{upstream.url}/health"), order, entry("https://cdn.example/a.js")])
    assert [" ".join(line.split()) for line in ran.stdout.splitlines()[1:]] == [
        "entry tool call forms result",
        "1, 3 t POST /v1/orders?q=* new: POST /v2/orders?text=* -input.n +input.count ok",
        "2 t GET /health unchanged ok",
        "No call reached this route of t, version new: GET /helth",
        "Calls: 3. Failing: 0. Entries of no tool: 1.",
        "Passed.",
    ]
    assert (ran.exit_code, upstream.requests) == (0, [])


@pytest.mark.parametrize("tool", [NEW, {}], ids=["one version", "a mixed fleet"])
def test_a_call_that_would_lose_a_value_fails_and_is_not_sent(check, upstream, tool):
    contract = MOVED + 'changes = [{ remove = "input.dry", default = false }]'
    call = entry(f"{upstream.url}/v1/orders", {}, "POST", sent={"dry": True})
    ran = check(contract, [call], "--live", "--writes", "--json", tool=tool)
    [finding] = found(ran)
    assert (ran.exit_code, upstream.requests) == (1, [])
    assert finding.startswith("not_sendable") and "input.dry has no place" in finding
    assert json.loads(ran.stdout)["calls"][0]["forms"][1] == {"versions": ["new"], "call": None, "edits": []}


@pytest.mark.parametrize(
    ("path", "tool", "said"),
    [("/v1/a", {"METHODS": "POST"}, "the method is not one of POST"), ("/v1/%2e%2e/admin", {}, "a dot segment")],
)
def test_a_call_that_the_sidecar_would_refuse_is_not_sent(check, upstream, path, tool, said):
    ran = check(MOVED, [entry(upstream.url + path, {})], "--live", tool=tool)
    assert (ran.exit_code, said in ran.stdout, upstream.requests) == (1, True, [])


def test_a_recorded_answer_that_the_sidecar_would_refuse_fails(check, upstream):
    contract = MOVED + 'changes = [{ rename = "result.a", to = "result.b" }, { rename = "result.c", to = "result.d" }]'
    ran = check(contract, [entry(f"{upstream.url}/v1/a", {"a": 1, "d": 2})], "--json")
    assert (ran.exit_code, found(ran)[0].startswith("fault: the recorded answer would be refused")) == (1, True)


RECORDED = {"name": "a", "rows": [{"id": 1, "note": "x"}, {"id": 2}], "by_id": {"1001": {"n": 1}}, "end": "x"}
SERVED = {"title": "b", "rows": [{"id": 3}] * 3, "by_id": {"2002": {"n": 2.5}}, "end": "y"}


@pytest.mark.parametrize(
    ("served", "status", "findings"),
    [
        ({}, 0, []),
        ({"rows": []}, 0, ["note: the length of result.rows is 0, and was 2, so no item is compared"]),
        ({"rows": [{"id": 1, "note": "x"}]}, 1, ["fewer_items: the length of result.rows is 1, and was 2"]),
        ({"rows": [{"id": 3}]}, 0, ["note: the length of result.rows is 1, and was 2"]),
        ({"end": None}, 0, ["note: result.end is null, and was string"]),
        ({"rows": [{}, {}, {}]}, 1, ["missing_field: result.rows[].id is missing"]),
        ({"rows": [{"id": 1}, {"id": 2}]}, 1, ["missing_field: result.rows[].note is missing"]),
        (
            {"rows": [{"id": 1, "note": "x"}, {}]},
            1,
            ["missing_field: result.rows[].id is missing from some items, and was in all"],
        ),
        (
            {"rows": [{"id": 1}, {"id": 2}, {}]},
            0,
            ["note: result.rows[].id is missing from some items, and was in all"],
        ),
        ({"rows": [{"id": "3"}] * 3}, 1, ["type: result.rows[].id is string, and was number"]),
        ({"by_id": {"2002": {"n": True}}}, 1, ["type: result.by_id.*.n is boolean, and was number"]),
        ({"extra": {"a": 1}}, 1, ["new_field: result.extra is new"]),
    ],
)
def test_live_compares_fields_and_types_and_no_values(check, upstream, served, status, findings):
    serve(upstream, lambda *_: SERVED | served)
    ran = check(RENAMED, [entry(f"{upstream.url}/v1/a", RECORDED)], "--live", "--json", tool=NEW)
    assert (ran.exit_code, found(ran), sent(upstream)) == (status, findings, ["GET /v2/a"])


def test_a_body_that_does_not_parse_fails(check, upstream):
    upstream.answer(b'{"a": ')
    ran = check("", [entry(f"{upstream.url}/a", {"a": 1})], "--live", "--json")
    assert (ran.exit_code, found(ran)) == (1, ["type: the body cannot be read in its format, and the recorded one can"])


@pytest.mark.parametrize(
    ("envelope", "recorded", "served"),
    [
        ("expect", {"status": "completed", "result": {"a": 1}}, {"state": "completed", "result": {"a": "1"}}),
        ("wrap", {"a": 1}, {"a": "1"}),
    ],
)
def test_a_tool_with_an_envelope_is_compared_by_its_result(check, upstream, envelope, recorded, served):
    serve(upstream, lambda *_: served)
    ran = check("", [entry(f"{upstream.url}/a", recorded)], "--live", "--json", tool={"ENVELOPE": envelope})
    assert found(ran) == ["type: result.a is string, and was number"]


def test_new_fields_can_be_allowed(check, upstream):
    serve(upstream, lambda *_: {"a": 1, "b": 2})
    ran = check("", [entry(f"{upstream.url}/a", {"a": 1})], "--live", "--json", "--allow-new-fields")
    assert (ran.exit_code, found(ran)) == (0, ["note: result.b is new"])


def test_live_compares_statuses_and_errors_as_the_reader_gets_them(check, upstream):
    upstream.answer(b'{"detail": "x"}', status=422)
    call = entry(f"{upstream.url}/a", {"message": "y"}, status=400)
    status, renamed = "{ status = 400, to = 422 }", '{ rename = "error.message", to = "error.detail" }'
    assert found(check("", [call], "--live", "--json")) == ["status: the status is 422, and was 400"]
    assert "missing_field: error.message is missing" in found(
        check(f"changes = [{status}]", [call], "--live", "--json")
    )
    assert check(f"changes = [{status}, {renamed}]", [call], "--live").exit_code == 0


def test_a_list_that_is_cut_to_its_first_page_fails(check, upstream):
    rows = [{"id": number} for number in range(25)]
    serve(upstream, lambda _, query: {"rows": rows[int(query.get("skip", 0)) :][:20], "total": 25})
    calls = [entry(f"{upstream.url}/rows", rows)]
    assert check(PAGED + PAGES, calls, "--live", tool=NEW).exit_code == 0
    assert sent(upstream) == ["GET /rows", "GET /rows?skip=20"]
    ran = check(PAGED, calls, "--live", "--allow-loss", "--json", tool=NEW)
    assert (ran.exit_code, [each for each in found(ran) if each.startswith("pages:")] != []) == (1, True)


@pytest.mark.parametrize(
    ("recorded", "served", "link"),
    [
        ({"rows": [1], "next": None}, {"rows": [1], "next": "b"}, ""),
        ({"rows": [1], "meta": {"hasMore": False}}, {"rows": [1], "meta": {"hasMore": True}}, ""),
        ({"rows": [1, 2], "total": 2}, {"rows": [1], "total": 2}, ""),
        ([1, 2], [1], '</rows?page=2>; rel="next"'),
    ],
)
def test_a_further_page_that_the_recording_lacks_fails(check, upstream, recorded, served, link):
    upstream.answer(json.dumps(served).encode(), headers={"Link": link} if link else None)
    ran = check("", [entry(f"{upstream.url}/rows", recorded)], "--live", "--json")
    assert (ran.exit_code, found(ran)) == (1, ["pages: the list has a further page, and had none"])


@pytest.mark.parametrize(
    ("change", "was_given", "status"),
    [
        ('add = "result.next", default = ""', 3, 1),
        ('add = "result.next", default = "", lossy = true', 3, 0),
        ('add = "result.next", default = ""', 2, 0),
    ],
    ids=["dropped", "dropped on purpose", "a page then too"],
)
def test_a_further_page_that_the_caller_is_not_told_of_fails(check, upstream, change, was_given, status):
    serve(upstream, lambda *_: {"rows": [1, 2], "next": "b"})
    calls = [entry(f"{upstream.url}/rows", {"rows": [1] * was_given})]
    ran = check(f"changes = [{{ {change} }}]", calls, "--live", tool=NEW)
    assert (ran.exit_code, "result.next tells of a further page" in ran.stdout) == (status, bool(status))


FILTERED = '[[version.route]]\nmatch = "GET /tasks?index={index}"\nwas = "GET /indexes/{index}/tasks"\n'
TASKS = [{"index": "a"}, {"index": "b"}]


@pytest.mark.parametrize(
    ("to_the_new_form", "said"),
    [
        (None, None),
        (TASKS[:1], None),
        (TASKS, "result.tasks differs"),
        ([{}], "result.tasks[].index is missing"),
    ],
    ids=["refused", "understood", "its parameter ignored", "another shape"],
)
def test_each_other_form_of_a_get_must_be_refused_or_answered_alike(check, upstream, to_the_new_form, said):
    clock = itertools.count()

    def old_server(path, _):
        tasks = to_the_new_form if path == "/tasks" else TASKS[:1]
        return tasks and {"tasks": tasks, "took": next(clock), "self": path}

    serve(upstream, old_server)
    recorded = {"tasks": TASKS[:1], "took": 0, "self": "/"}
    ran = check(FILTERED, [entry(f"{upstream.url}/indexes/a/tasks", recorded)], "--live", "--json")
    assert sent(upstream)[:2] == ["GET /indexes/a/tasks", "GET /tasks?index=a"]
    assert found(ran) == (
        [f"other_form: GET /tasks?index=* is neither refused nor answered alike: {said}"] if said else []
    )
    assert ran.exit_code == bool(said)


def test_a_misread_form_passes_where_its_answer_shows_the_version(check, upstream):
    serve(upstream, lambda path, _: {"tasks": TASKS if path == "/tasks" else TASKS[:1]})
    contract = FILTERED + 'changes = [{ rename = "result.tasks", to = "result.results" }]'
    ran = check(contract, [entry(f"{upstream.url}/indexes/a/tasks", {"tasks": TASKS[:1]})], "--live")
    assert (ran.exit_code, len(upstream.requests)) == (0, 2)


@pytest.mark.parametrize(
    ("method", "target", "headers", "asked"),
    [
        ("POST", "/v1/a", {}, ["POST /v1/a", "POST /v2/a"]),
        ("GET", "/flush", {}, ["GET /flush", "POST /v2/flush"]),
        ("GET", "/v2/a?_method=DELETE", {}, ["GET /v2/a?_method=DELETE"]),
        ("GET", "/v2/a", {"X-HTTP-Method-Override": "DELETE"}, ["GET /v2/a"]),
    ],
)
def test_a_write_is_sent_only_if_asked_and_then_runs_once(check, upstream, method, target, headers, asked):
    serve(upstream, lambda path, _: {} if path.startswith("/v2") else None)
    contract = '[[version.route]]\nmatch = "POST /v2/flush"\nwas = "GET /flush"\n' + MOVED
    calls = [entry(upstream.url + target, {}, method, headers=headers)]
    ran = check(contract, calls, "--live")
    assert (ran.exit_code, "skipped: a write" in ran.stdout, upstream.requests) == (1, True, [])
    assert "no answer was compared" in ran.stderr
    assert (check(contract, calls, "--live", "--writes").exit_code, sent(upstream)) == (0, asked)


@pytest.mark.parametrize("options", [(), ("--json",), ("--live", "--writes"), ("--live", "--writes", "--json")])
def test_no_credential_is_printed(check, upstream, options):
    contract = """changes = [{ rename = "header.x-key", to = "input.auth.key" }, { remove = "input.pin" }]
    [[version.route]]
    match = "GET /by/{key}"
    was = "GET /find?api_key={key}"
    [[version.route]]
    match = "/hooks/{name}"
    """
    secrets = "inheader incookie inquery inbody inlogin inhook intoken inurl sk9Xa7Qp2 ghp_4kZ9q1Lm inanswer bare7x9y"
    headers = {"X-Key": "inheader", "Cookie": "id=incookie", "Authorization": "Bearer inheader"}
    url = upstream.url.replace("//", "//me:inlogin@")
    calls = [
        entry(f"{url}/find?api_key=inquery&bare7x9y&sign=inurl", {"ghp_4kZ9q1Lm": 1, "token": "inanswer"}),
        entry(f"{url}/hooks/inhook", {}, "POST", sent={"pin": "inbody"}, headers=headers),
        entry(f"{url}/tokens/intoken/sk9Xa7Qp2;jsessionid=incookie", {}, "POST", sent={}, headers=headers),
        entry(f"{url}/use/inanswer/incookie", {}),
    ]
    upstream.script = lambda request: request.reply(json.dumps({"inheader": request.path, "incookie": 1}).encode())
    ran = check(contract, calls, *options, tool=NEW | {"URL": f"{url}/?sign=inurl", "METHODS": "GET,POST"})
    assert (ran.exit_code, "GET /by/*" in ran.stdout, "/tokens/*/*" in ran.stdout) == (1, True, True)
    assert [secret for secret in secrets.split() if secret in ran.output] == []


@pytest.mark.parametrize(
    ("name", "is_shown"),
    [
        *((name, False) for name in ("sk_live_51HxSECRETabc123", "ghp_SECRETabcdefghijklmnop", "sk_live_abcdefSECRET")),
        *((name, False) for name in ("AKIAIOSFODNN7EXAMPLE", "xK9mPqRsTvWzAbCd", "KmPqRsTvWzAbCd")),
        *((name, True) for name in ("estimatedTotalHits", "IPv4Address", "sha256", "MAX_SIZE", "userID", "größe")),
    ],
)
def test_a_key_is_printed_only_if_it_reads_as_words(check, upstream, name, is_shown):
    serve(upstream, lambda *_: {})
    ran = check("", [entry(f"{upstream.url}/a?{name}=1", {name: 1})], "--live")
    assert (ran.exit_code, name in ran.output) == (1, is_shown)


@pytest.mark.parametrize(("length", "status"), [(0, 1), (10, 1), (20, 1), (24, 0), (25, 0), (30, 0)])
def test_a_list_of_other_items_fails_if_it_looks_cut(check, upstream, length, status):
    serve(upstream, lambda *_: [2] * length)
    calls = [entry(f"{upstream.url}/a", [1] * 25)]
    ran = check("", calls, "--live")
    assert (ran.exit_code, f"is {length}, and was 25" in ran.stdout) == (status, length < 25)
    assert check("", calls, "--live", "--allow-fewer-items").exit_code == 0


def test_a_shorter_list_fails_if_what_stood_beside_it_is_dropped(check, upstream):
    serve(upstream, lambda *_: {"rows": [7, 8], "LastEvaluatedKey": "8"})
    ran = check(PAGED, [entry(f"{upstream.url}/rows", [1, 2, 3, 4])], "--live", "--json", tool=NEW)
    assert (ran.exit_code, found(ran)[-1]) == (1, "fewer_items: the length of result is 2, and was 4")


@pytest.mark.parametrize(("location", "status"), [("/v2/files/8?x=1", 0), ("/login", 1), ("/", 1), (None, 1)])
def test_a_redirect_must_lead_to_the_same_route(check, upstream, location, status):
    upstream.answer(b"", status=302, headers={"Location": location} if location else None)
    call = entry(f"{upstream.url}/latest", status=302, answer_headers={"Location": "http://old/docs/7"})
    ran = check('[[version.route]]\nmatch = "GET /v2/files/{id}"\nwas = "GET /docs/{id}"', [call], "--live", tool=NEW)
    assert (ran.exit_code, "redirect:" in ran.stdout) == (status, bool(status))


@pytest.mark.parametrize("media_type", ["image/png", "application/pdf"])
def test_bytes_that_were_recorded_as_text_pass(check, upstream, media_type):
    upstream.answer(bytes(range(256)), content_type=media_type)
    content = {"text": bytes(range(256)).decode("latin-1"), "mimeType": media_type}
    assert check("", [changed(entry(f"{upstream.url}/a"), content=content)], "--live").exit_code == 0


def test_a_change_that_no_call_had_work_for_is_named(check, upstream):
    paths = ("query.q", "query.qq", "input.n", "input.nn", "result.a", "result.aa")
    contract = "changes = [" + ", ".join(f'{{ rename = "{path}", to = "{path}_new" }}' for path in paths) + "]"
    calls = [entry(f"{upstream.url}/a?q=1", {"a": 1}), entry(f"{upstream.url}/a", {}, "POST", sent={"n": 1})]
    idle = [line for line in check(contract, calls).stdout.splitlines() if line.startswith("No call had work")]
    assert [line.split()[-1] for line in idle] == ["query.qq)", "input.nn)", "result.aa)"]


@pytest.mark.parametrize(("prefix", "version"), [("/v1", "old"), ("/v2", "new")])
def test_the_form_that_the_tool_took_is_named(check, upstream, prefix, version):
    serve(upstream, lambda path, _: {} if path.startswith(prefix) else None)
    assert f"same, taken as {version}" in check(MOVED, [entry(f"{upstream.url}/v1/a", {})], "--live").stdout


def test_a_recording_of_errors_alone_gets_a_warning(check, upstream):
    upstream.answer(b"{}", status=401)
    assert "little is proven" in check("", [entry(f"{upstream.url}/a", {}, status=401)], "--live").stderr


def changed(call, request=(), content=(), **response):
    call["request"].update(request)
    call["response"].update(response)
    call["response"]["content"].update(content)
    return call


def test_entries_as_browsers_save_them(check, upstream):
    upstream.answer(b'{"b": 1}')
    packed = base64.b64encode(gzip.compress(b'{"a": 1}')).decode()
    of_http_2 = [(":authority", "x"), ("cookie", "a=1"), ("cookie", "b=2"), ("if-none-match", '"1"'), ("Host", "x")]
    of_http_2 += [("X-Broken", "\ud800"), ("X-Two-Lines", "a\nb")]
    calls = [
        entry(f"{upstream.url}/cached#top", {"a": 1}, status=304, headers=of_http_2),
        changed(entry(f"{upstream.url}/é x"), content={"text": "eyJhIjogMX0=", "encoding": "base64"}),
        changed(entry(f"{upstream.url}/inflated", {"a": 1}), headers=pairs({"content-encoding": "br"})),
        changed(
            entry(f"{upstream.url}/packed"),
            content={"text": packed, "encoding": "base64"},
            headers=pairs({"Content-Encoding": "gzip"}),
        ),
        entry(f"{upstream.url}/no_text"),
        changed(entry(f"{upstream.url}/cancelled", status=0), _error="net::ERR_ABORTED"),
        entry("data:image/png;base64,AAAA"),
        entry(f"{upstream.url}/socket", status=101),
    ]
    report = json.loads(check("", b"\xef\xbb\xbf" + archive(*calls).encode(), "--live", "--json").stdout)
    kinds = [[each["kind"] for each in call["findings"]] or call["skipped"] for call in report["calls"]]
    assert kinds == [*[["missing_field", "new_field"]] * 4, ["note"], "no answer was recorded"]
    assert (report["ignored_entries"], sent(upstream)[:2]) == (2, ["GET /cached", "GET /%C3%A9%20x"])
    first = upstream.requests[0].headers
    assert (first["Cookie"], first["If-None-Match"], first["Host"]) == ("a=1; b=2", None, f"127.0.0.1:{upstream.port}")


FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("recorded", "arrives"),
    [
        ({"postData": {"mimeType": FORM, "params": pairs({"q": "a&é"})}}, b"text=a%26%C3%A9"),
        ({"postData": {"mimeType": FORM, "text": "q=1", "params": pairs({"q": "1"})}}, b"text=1"),
        ({"postData": {"mimeType": "multipart/form-data", "params": pairs({"q": "1"})}}, b'name="text"\r\n\r\n1\r\n'),
        ({"postData": {"mimeType": "application/json", "text": '{"q":"é"}'}, "bodySize": 10}, '{"text":"é"}'.encode()),
        ({"postData": {"mimeType": "text/plain", "text": "Ã©"}, "bodySize": 2}, "é".encode()),
        ({"postData": {"mimeType": "image/png", "text": "\udc89PNG"}, "bodySize": 4}, b"\x89PNG"),
        ({"bodySize": 9}, None),
        ({"postData": {"mimeType": "multipart/form-data; boundary=b", "text": "--b--"}, "bodySize": 900}, None),
        ({"postData": {"mimeType": "multipart/form-data", "params": [{"name": "f", "fileName": "a"}]}}, None),
    ],
)
def test_a_body_is_sent_as_it_was_or_not_at_all(check, upstream, recorded, arrives):
    call = changed(entry(f"{upstream.url}/a", method="POST"), recorded)
    ran = check('changes = [{ rename = "input.q", to = "input.text" }]', [call], "--live", "--writes", tool=NEW)
    assert (ran.exit_code, [arrives in each.body for each in upstream.requests]) == (
        (0, [True]) if arrives else (1, [])
    )


def test_a_read_is_sent_without_a_body_that_was_not_recorded_and_a_delete_is_not(check, upstream):
    calls = [entry(f"{upstream.url}/a", method=each, headers={"Content-Length": "4"}) for each in ("GET", "DELETE")]
    assert (check("", calls, "--live", "--writes").exit_code, sent(upstream)) == (0, ["GET /a"])


def test_a_compressed_recording_of_another_address(check, upstream):
    serve(upstream, lambda *_: {})
    recording = zlib.compress(
        archive(entry("https://OLD.example:443/api/v1/a", {}), entry("https://old.example/apis")).encode()
    )
    ran = check(MOVED, recording, "--live", name="calls.zhar", tool=NEW)
    assert (ran.exit_code, "its calls go to https://old.example" in ran.stderr) == (2, True)
    ran = check(MOVED, recording, "--live", "--recorded-url", "https://old.example/api", name="calls.zhar", tool=NEW)
    assert (ran.exit_code, sent(upstream)) == (0, ["GET /v2/a"])


def test_an_endless_stream_is_judged_by_its_status(check, upstream):
    ended = threading.Event()
    upstream.script = lambda request: request.stream(b"data: {}\n\n" if n else ended.wait(30) and b"" for n in (1, 0))
    ran = check("", [entry(f"{upstream.url}/events")], "--live")
    ended.set()
    assert (ran.exit_code, "only the status is compared" in ran.stdout) == (0, True)


def test_a_dead_tool_fails(check):
    url = f"http://127.0.0.1:{free_port()}"
    ran = check("", [entry(f"{url}/a", {})], "--live", tool={"URL": url})
    assert (ran.exit_code, "fault: unreachable" in ran.stdout) == (1, True)


def test_a_contract_is_tried_even_while_its_tool_is_only_observed(check, upstream):
    serve(upstream, lambda *_: {"title": 1})
    ran = check(RENAMED, [entry(f"{upstream.url}/v1/a", {"name": 1})], "--live", tool=NEW | {"MODE": "observe"})
    assert (ran.exit_code, sent(upstream)) == (0, ["GET /v2/a"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "line 1, column 1"),
        ('{"log": {"entries": [\n{"request": "hunter2', "line 2, column 13"),
        ("[]", "not a HAR file"),
        ("[" * 100_000, "recursion"),
        (archive(), "it has no HTTP call"),
        (archive({"request": {"method": "GET"}}), "`url` - at `$.log.entries[0].request`"),
        (archive(entry("http://a/"), entry("http://me:hunter2@a:port/")), "entry 2: request.url"),
        (archive(entry("/a?key=hunter2")), "entry 1: request.url is not a full URL"),
        (archive(entry("http://a/", method="GET /")), "entry 1: request.method"),
        (
            archive(changed(entry("http://a/"), content={"text": "?", "encoding": "base64"})),
            "entry 1: response.content",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_recording_that_cannot_be_read_is_named_with_the_place(check, text, said):
    ran = check("", text.encode())
    assert (ran.exit_code, "calls.har: " in ran.stderr, "hunter2" in ran.output) == (2, True, False)
    assert said in ran.stderr
