"""Answers and targets under a contract that are not plain JSON calls, over real sockets."""

import socket

import pytest

from tests.contracts import route, versions
from tests.harness import Sidecar, Upstream

OLD, NEW, LOG = b'{"a":1}', b'{"b":1}', b"[INFO] started\n" * 100
CONTRACT = versions(
    "",
    'changes = [{ rename = "result.a", to = "result.b" }, { rename = "query.n", to = "query.limit" }]\n'
    + route("DELETE /orders/{id}", None, "status = 200, to = 204", 'remove = "result.ok", default = true')
    + route("DELETE /carts/{id}", None, "status = 200, to = 204")
    + route("/v2/{rest...}", "/v1/{rest...}")
    + route("POST /up", None, 'rename = "input.file", to = "input.doc"')
    + route("/auth/login", "/login"),
)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "c.toml"
    path.write_text(CONTRACT)
    with Upstream() as tool:
        settings = {"URL": tool.url, "CONTRACTS_FILE": path, "WRITER_VERSION": "2"}
        with Sidecar(**{f"QWEN_TOOL_T_{key}": each for key, each in settings.items()}) as pod:
            yield pod, tool


def ask(pod, method, path, headers=None):
    with pod.connection() as connection:
        connection.request(method, f"/tools/t{path}", headers=headers or {})
        answer = connection.getresponse()
        return answer.status, answer.read(), answer.headers


@pytest.mark.parametrize(
    ("body", "content_type", "want", "faults"),
    [
        (NEW, "application/javascript", OLD, None),
        (b"alert(1)", "text/javascript", None, None),
        (NEW, "application/octet-stream", None, "unknown_format"),
        (b"[%b]" % b",".join([NEW] * 200_000), "binary/octet-stream", None, "unknown_format"),
        (b"\x89PNG" * 200_000, "application/octet-stream", None, None),
        (b"<b>1</b>", "text/plain", None, "unknown_format"),
        (b'<?xml version="1.0"?><b>1</b>', "text/html", None, "unknown_format"),
        (b"<b>bold</b>", "text/html", None, None),
        (b"b=1", "application/x-www-form-urlencoded", None, "unknown_format"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_mislabelled_fields_are_migrated_or_counted(pod, tool, body, content_type, want, faults):
    tool.answer(body, content_type=content_type)
    _, got, headers = ask(pod, "GET", "/x")
    assert (got, headers["X-Qwen-Faults"]) == (want or body, faults)


def test_a_206_with_no_range_of_bytes_is_a_whole_answer(pod, tool):
    tool.answer(NEW, status=206)
    assert ask(pod, "GET", "/x", {"Range": "id ..; max=10"})[:2] == (206, OLD)
    assert len(tool.requests) == 1


def text_file(body):
    def serve(request):
        if "Range" not in request.headers:
            return request.reply(body, 200, "text/plain", {"Accept-Ranges": "bytes"})
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        part = body[first : last + 1]
        stated = f"bytes {first}-{first + len(part) - 1}/{len(body)}"
        return request.reply(part, 206, "text/plain", {"Content-Range": stated})

    return serve


@pytest.mark.parametrize(
    ("body", "part", "length"), [(LOG, (206, b"INFO"), "1500"), (NEW, (200, OLD), None)], ids=["log", "json"]
)
def test_a_text_file_keeps_its_ranges_and_its_length_unless_it_is_json(pod, tool, body, part, length):
    tool.script = text_file(body)
    assert ask(pod, "GET", "/file", {"Range": "bytes=1-4"})[:2] == part
    assert ask(pod, "HEAD", "/file")[2]["Content-Length"] == length


@pytest.mark.parametrize(
    ("path", "version", "want"),
    [("/orders/7", "1", (200, b'{"ok":true}')), ("/orders/7", "2", (204, b"")), ("/carts/7", "1", (200, b""))],
)
def test_a_204_gets_the_body_that_the_readers_version_has(pod, tool, path, version, want):
    tool.answer(b"", status=204)
    status, body, headers = ask(pod, "DELETE", path, {"X-Qwen-Reader-Version": version})
    assert ((status, body), headers["X-Qwen-Verdict"]) == (want, "valid")


@pytest.mark.parametrize(
    ("called", "given", "want"),
    [
        ("/v1/login", "/v2", "/tools/t/v1"),
        ("/v1/login", "/v2/admin/", "/tools/t/v1/admin"),
        ("/v1/login", "/other", "/tools/t/other"),
        ("/login", "/auth", "/tools/t"),
    ],
)
def test_a_cookies_path_follows_the_routes(pod, tool, called, given, want):
    tool.answer(NEW, headers={"Set-Cookie": f"s=1; Path={given}; HttpOnly"})
    assert ask(pod, "POST", called)[2]["Set-Cookie"] == f"s=1; Path={want}; HttpOnly"


@pytest.mark.parametrize(
    ("target", "want"),
    [
        ("/é?q=杭州".encode(), None),
        ("/v1/é?n=1&q=é".encode(), "/v2/é?limit=1&q=é".encode()),
        (b"/v1/caf\xe9?q=\xe9", b"/v2/caf\xe9?q=\xe9"),
        (b"/x?", None),
        (b"/x?q=why?", None),
    ],
)
def test_a_target_keeps_its_bytes(pod, tool, target, want):
    tool.answer(NEW)
    head = b"POST /tools/t%b HTTP/1.1\r\nHost: pod\r\nContent-Length: 2\r\n" % target
    with pod.connection() as unused, socket.create_connection((unused.host, unused.port)) as caller:
        caller.sendall(head + b"\r\n{}" + head + b"Connection: close\r\n\r\n{}")
        assert caller.makefile("rb").read().count(OLD) == 2
    assert [request.raw_requestline.split(b" ")[1] for request in tool.requests] == [want or target] * 2


@pytest.mark.parametrize("names", [("[]", "[]"), ("[0]", "[1]")])
def test_a_large_upload_to_a_raw_target_has_its_files_renamed_as_they_come(pod, tool, names):
    tool.answer(NEW)
    part = b'--b\r\nContent-Disposition: form-data; name="file%b"; filename="f"\r\n\r\n%b\r\n'
    body = b"".join(part % (name.encode(), b"x" * 3_000_000) for name in names) + b"--b--\r\n"
    head = "POST /tools/t/up?é HTTP/1.0\r\nContent-Type: multipart/form-data; boundary=b\r\nContent-Length: %d\r\n\r\n"
    with pod.connection() as unused, socket.create_connection((unused.host, unused.port)) as caller:
        caller.sendall((head % len(body)).encode() + body)
        assert caller.makefile("rb").read().endswith(OLD)
    assert tool.requests[0].body.rstrip() == body.replace(b'"file[', b'"doc[').rstrip()
