"""Calls to replicas of two versions, whose routes, statuses, errors and lists differ."""

import functools
import gzip
import itertools
import json
import threading
from email import message_from_bytes
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.harness import Sidecar, Upstream, call

CONTRACT = """
format = 3
refusals = [405, { status = 400, body = "unknown field" }, { status = 404, body = "no route" }]

[[version]]
name = "old"
strict = true

[[version]]
name = "new"
strict = true
changes = [{ rename = "error.message", to = "error.detail" }]

[[version.route]]
match = "PATCH /settings"
was = "POST /settings"
changes = [{ rename = "input.stop", to = "input.words" }, { status = 200, to = 202 }]

[[version.route]]
match = "GET /rows"
changes = [{ rename = "result", to = "result.rows" }]
pages = { items = "result.rows", total = "result.total", send = "query.skip" }

[[version.route]]
match = ["GET /watch", "GET /report"]
changes = [{ rename = "result.n", to = "result.count" }]

[[version.route]]
match = "POST /v2/pay"
was = "POST /pay"
changes = [{ scale = "input.amount", by = 100 }]

[[version.route]]
match = "GET /v2/about"
was = "GET /about"

[[version.route]]
match = "POST /v2/search"
was = "GET /search"

[[version.route]]
match = "GET /feed"
changes = [{ rename = "result", to = "result.rows" }]
pages = { items = "result.rows", next = "result.next", send = "query.after" }

[[version.route]]
match = "GET /prices"
changes = [{ rename = "result.n", to = "result.name" }, { scale = "result.p", by = 100 }]

[[version.route]]
match = "DELETE /row"
changes = [{ status = 200, to = 204 }, { remove = "result.ok", default = true }]

[[version.route]]
match = "POST /v2/files"
was = "POST /files"
changes = [{ rename = "input.title", to = "input.caption" }, { add = "input.meta.v", default = 1 }]

[[version.route]]
match = "POST /upload"
changes = [{ rename = "input.dry_run", to = "input.preview", keep = true }]
"""
ROWS = [{"id": number} for number in range(7)]
JSON = {"Content-Type": "application/json"}


def as_replica(request, version):
    if request.path == "/settings":
        method, name, status = ("POST", "stop", 200) if version == "old" else ("PATCH", "words", 202)
        if request.command != method:
            return request.reply(b"", 405)
        if list(json.loads(request.body)) != [name]:
            return request.reply(
                json.dumps({"message" if version == "old" else "detail": "unknown field"}).encode(), 400
            )
        request.server.writes.append(json.loads(request.body)[name])
        return request.reply(b"{}", status)
    skip = int(parse_qs(urlsplit(request.path).query).get("skip", [0])[0])
    return request.reply(json.dumps(ROWS if version == "old" else {"rows": ROWS[skip : skip + 3], "total": 7}).encode())


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "c.toml"
    path.write_text(CONTRACT)
    with Upstream() as tool:
        settings = {"QWEN_TOOL_A_URL": tool.url, "QWEN_TOOL_A_CONTRACTS_FILE": path}
        with Sidecar(**settings, QWEN_MAX_BODY_BYTES="1MB") as pod:
            yield pod, tool


@pytest.fixture
def tool(tool):
    tool.writes = []
    return tool


def take_turns(tool, *replicas):
    turns = itertools.cycle(replicas)
    tool.script = lambda request: as_replica(request, next(turns))


FLEETS = [("old",), ("new",), ("old", "new"), ("new", "new", "old")]


@pytest.mark.parametrize("replicas", FLEETS)
def test_each_write_runs_once_and_gets_its_callers_status(pod, tool, replicas):
    take_turns(tool, *replicas)
    assert [pod.post("/tools/a/settings", b'{"stop": %d}' % n, JSON).status for n in range(6)] == [200] * 6
    assert tool.writes == list(range(6))


def test_a_fleet_of_one_version_costs_no_extra_request_once_its_form_is_known(pod, tool):
    take_turns(tool, "new")
    for _ in range(5):
        pod.post("/tools/a/settings", b'{"stop": 1}', JSON)
    assert len(tool.requests) <= 6


@pytest.mark.parametrize("replicas", FLEETS)
def test_a_call_that_is_wrong_in_every_form_gets_the_error_that_says_why(pod, tool, replicas):
    take_turns(tool, *replicas)
    answer = pod.post("/tools/a/settings", b'{"stpo": 1}', JSON)
    assert (answer.status, answer.json, len(tool.requests)) == (400, {"message": "unknown field"}, 32)


@pytest.mark.parametrize("replicas", FLEETS)
def test_a_reader_who_knows_no_pages_gets_the_whole_list(pod, tool, replicas):
    take_turns(tool, *replicas)
    assert [pod.get("/tools/a/rows").json for _ in range(3)] == [ROWS] * 3


def test_a_list_is_never_cut_short(pod, tool):
    tool.script = lambda request: request.reply(b"", 500) if "skip" in request.path else as_replica(request, "new")
    assert pod.get("/tools/a/rows").failure == (500, "tool_failed")


def paged(lists, takes="skip"):
    """A script that gives pages of three from each of `lists` in turn, and then from the last."""
    lists = itertools.chain(lists, itertools.repeat(lists[-1]))

    def script(request):
        rows, skip = next(lists), int(parse_qs(urlsplit(request.path).query).get(takes, [0])[0])
        request.reply(json.dumps({"rows": rows[skip : skip + 3], "total": len(rows)}).encode())

    return script


@pytest.mark.parametrize(
    "lists",
    [[ROWS, ROWS[1:]], [ROWS, [{"id": -1}, *ROWS]], [ROWS, [*ROWS, {"id": 7}]], [[1] * 7], [[]]],
    ids=["an item goes", "one comes first", "one comes last", "all are alike", "there are none"],
)
def test_pages_are_joined_with_no_hole_and_no_repeat(pod, tool, lists):
    tool.script = paged(lists)
    assert pod.get("/tools/a/rows").json == lists[-1]


@pytest.mark.parametrize(
    "script",
    [
        paged([ROWS], takes="offset"),
        paged([list(range(size)) for size in range(99, 9, -1)]),
        lambda request: request.reply(b'{"rows": [1], "total": null}'),
    ],
    ids=["the offset is ignored", "the list keeps shrinking", "there is no total"],
)
def test_pages_that_do_not_fit_together_are_an_error(pod, tool, script):
    tool.script = script
    assert pod.get("/tools/a/rows").failure == (502, "value_lost")


def test_a_redirect_that_keeps_the_body_leads_to_the_callers_own_route(pod, tool):
    def adding_a_slash(request):
        is_new = request.path == "/v2/pay"
        request.reply(b"", 307, headers={"Location": "/v2/pay/"}) if is_new else request.reply(b"", 405)

    tool.script = adding_a_slash
    assert pod.post("/tools/a/pay", b'{"amount": 5}', JSON).headers["Location"] == "/tools/a/pay/"


def test_a_head_follows_the_move_of_its_get(pod, tool):
    tool.script = lambda request: request.reply(b"", 200 if request.path == "/v2/about" else 400)
    assert call(pod.address, "HEAD", "/tools/a/about").status == 200


@pytest.mark.parametrize(
    ("content_type", "want", "verdict"),
    [
        ("text/json", "n", "valid"),
        ("text/html", "n", "valid"),
        ("application/yaml", "count", "invalid"),
        ("application/vnd.acme.v2", "count", "invalid"),
    ],
)
def test_an_answer_under_another_label_is_migrated_or_counted(pod, tool, content_type, want, verdict):
    tool.answer(b'{"count": 1}', content_type=content_type)
    answer = pod.get("/tools/a/report")
    assert (answer.json, answer.headers["X-Qwen-Verdict"]) == ({want: 1}, verdict)


def test_a_newer_reader_gets_an_older_replicas_list_from_its_offset(pod, tool):
    take_turns(tool, "old")
    answer = pod.get("/tools/a/rows?skip=5", {"X-Qwen-Reader-Version": "new"})
    assert answer.json == {"rows": ROWS[5:], "total": 7}


@pytest.mark.parametrize(
    ("content_type", "frame"),
    [("application/json", b"%b\n"), ("application/x-ndjson", b"%b\n"), ("text/event-stream", b"data: %b\n\n")],
)
def test_a_stream_is_migrated_value_by_value_as_it_comes(pod, tool, content_type, frame):
    seen = threading.Event()

    def watch():
        yield frame % b'{"count":1}'
        seen.wait(30)
        yield frame % b'{"count":2}'

    tool.script = lambda request: request.stream(watch(), content_type)
    with pod.connection() as connection:
        connection.request("GET", "/tools/a/watch")
        answer, first = connection.getresponse(), frame % b'{"n":1}'
        assert answer.read(len(first)) == first
        seen.set()
        assert answer.read() == frame % b'{"n":2}'


def test_part_of_an_answer_that_is_migrated_is_asked_for_whole(pod, tool):
    def by_range(request):
        part = {"status": 206, "headers": {"Content-Range": "bytes 3-10/11"}}
        request.reply(b'ount":1}', **part) if "Range" in request.headers else request.reply(b'{"count":1}')

    tool.script = by_range
    answer = pod.get("/tools/a/report", {"Range": "bytes=3-"})
    assert (answer.status, answer.json) == (200, {"n": 1})


@pytest.mark.parametrize("size", [10, 3_000_000], ids=["held", "past the body limit"])
def test_an_uploads_fields_are_migrated_and_its_file_is_not_touched(pod, tool, size):
    file, content_type = bytes(range(256)) * (size // 256 + 1), "multipart/form-data; boundary=cut"
    part = b"--cut\r\nContent-Disposition: form-data; name=%b\r\n\r\n%b\r\n"
    body = part % (b'"f"; filename="a.bin"', file) + part % (b'"dry_run"', b"true") + b"--cut--\r\n"
    tool.answer(b"{}")
    assert pod.post("/tools/a/upload", body, {"Content-Type": content_type}).status == 200
    parts = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + tool.requests[0].body).get_payload()
    got = {each.get_param("name", header="Content-Disposition"): each.get_payload(decode=True) for each in parts}
    assert (got.pop("f") == file, got) == (True, {"dry_run": b"true", "preview": b"true"})


def serve_only(tool, *paths, otherwise=405):
    """Each request meets the next replica, which has only its path."""
    turns = itertools.cycle(paths)
    tool.script = lambda request: request.reply(b"{}", 200 if request.path == next(turns) else otherwise)


LARGE_UPLOADS = {
    "application/zip": b"PK" * 600_000,
    "multipart/form-data; boundary=cut": (
        b'--cut\r\nContent-Disposition: form-data; name="title"\r\n\r\nt\r\n'
        b'--cut\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n%b\r\n--cut--\r\n' % (b"PK" * 600_000)
    ),
}


@pytest.mark.parametrize("content_type", LARGE_UPLOADS)
def test_uploads_that_are_sent_once_follow_a_rollout_and_its_rollback(pod, tool, content_type):
    def statuses(*paths):
        serve_only(tool, *paths)
        headers = {"Content-Type": content_type}
        return [pod.post("/tools/a/files", LARGE_UPLOADS[content_type], headers).status for _ in range(6)]

    assert statuses("/files")[1:] == [200] * 5
    assert statuses("/files", "/v2/files") == [200, 405] * 3  # as directly
    assert statuses("/v2/files")[1:] == [200] * 5
    assert statuses("/files")[1:] == [200] * 5


def test_a_form_that_only_gets_errors_does_not_stay_first(pod, tool):
    serve_only(tool, "/v2/about")
    assert call(pod.address, "GET", "/tools/a/about").status == 200
    serve_only(tool, "/about", otherwise=422)
    assert [call(pod.address, "GET", "/tools/a/about").status for _ in range(4)] == [422, 422, 200, 200]


def test_a_streamed_upload_may_have_many_files_in_one_field(pod, tool):
    part = b'--cut\r\nContent-Disposition: form-data; name="f"; filename="%d"\r\n\r\n%b\r\n'
    body = b"".join(part % (number, b"x" * 3000) for number in range(500)) + b"--cut--\r\n"
    tool.answer(b"{}")
    assert pod.post("/tools/a/upload", body, {"Content-Type": "multipart/form-data; boundary=cut"}).status == 200
    assert tool.requests[0].body.rstrip() == body.rstrip()


def test_a_compressed_request_is_migrated_or_refused(pod, tool):
    take_turns(tool, "new")
    packed = gzip.compress(b'{"stop": 7}')
    assert pod.post("/tools/a/settings", packed, JSON | {"Content-Encoding": "gzip"}).status == 200
    assert (
        call(pod.address, "POST", "/tools/a/settings", packed, JSON | {"Content-Encoding": "br"}).failure[1]
        == "bad_request"
    )
    assert tool.writes == [7]


@pytest.mark.parametrize("path", ["/about", "/v2/about"])
def test_the_head_of_a_missing_record_is_no_refusal(pod, tool, path):
    tool.script = lambda request: request.reply(b"no such record" if request.path == path else b"no route", 404)
    assert call(pod.address, "HEAD", "/tools/a/about").status == 404
    assert (tool.requests[-1].path, len(tool.requests) <= 4) == (path, True)


def test_a_conditional_get_that_becomes_a_post_is_answered_whole(pod, tool):
    def new(request):
        request.reply(b"{}", 405 if request.command != "POST" else 412 if request.headers["If-None-Match"] else 200)

    tool.script = new
    assert pod.get("/tools/a/search", {"If-None-Match": '"a"'}).status == 200


def test_a_last_page_may_leave_out_its_empty_list(pod, tool):
    tool.script = lambda request: request.reply(b"{}" if "after" in request.path else b'{"rows":[1,2],"next":"a"}')
    assert pod.get("/tools/a/feed").json == [1, 2]


@pytest.mark.parametrize(("body", "faults"), [(b'{"ok":true}', None), (b'{"ok":false}', "field_dropped")])
def test_a_value_that_is_lost_to_a_204_is_counted(pod, tool, body, faults):
    tool.answer(body)
    answer = call(pod.address, "DELETE", "/tools/a/row", None, {"X-Qwen-Reader-Version": "new"})
    assert (answer.status, answer.headers["X-Qwen-Faults"]) == (204, faults)


@pytest.mark.parametrize(
    ("pieces", "want"),
    [
        ([b'data: {"name":"a"}\n\n', b'data: {"p":200}\n\n'], [b'data: {"n":"a"}\n\n', b'data: {"p":2}\n\n']),
        (
            [b"retry: 5\n", b":thump\r\n", b'data: {"name":"a"}\n\n'],
            [b"retry: 5\n", b":thump\r\n", b'data: {"n":"a"}\n\n'],
        ),
    ],
    ids=["a-later-event-hides-its-version", "heartbeats-with-no-blank-line"],
)
def test_each_piece_of_an_event_stream_comes_before_the_next_is_sent(pod, tool, pieces, want):
    seen = threading.Semaphore(1)
    in_step = (piece for piece in pieces if seen.acquire(timeout=20))
    tool.script = lambda request: request.stream(in_step)
    with pod.connection() as connection:
        connection.request("GET", "/tools/a/prices")
        answer = connection.getresponse()
        for piece in want:
            assert answer.read(len(piece)) == piece
            seen.release()


def test_a_json_field_before_a_large_file_gets_its_default(pod, tool):
    serve_only(tool, "/v2/files")
    part = b"--b\r\nContent-Disposition: form-data; name=%b\r\n\r\n%b\r\n"
    body = part % (b'"meta"', b'{"a":1}') + part % (b'"file"; filename="f"', b"x" * 2_000_000) + b"--b--\r\n"
    upload = functools.partial(pod.post, "/tools/a/files", body, {"Content-Type": "multipart/form-data; boundary=b"})
    assert 200 in (upload().status, upload().status)  # the first may only find the route
    assert b'{"a":1,"v":1}' in tool.requests[-1].body
