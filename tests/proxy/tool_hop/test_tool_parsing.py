"""The main job, over real sockets: any pod reads any tool."""

import contextlib
import json

import pytest

from tests.harness import Sidecar, Upstream
from tests.readers import MEDIA_TYPES, READERS, read, shipped_message
from tests.strategies import spelled

RESULT = b'{"id": 98765432109876543210, "price": 1.10, "name": "\\u003cb\\u003e"}'
OUTPUTS = {
    ("json", "v2.0"): b'{"status": "completed", "result": %b}' % RESULT,
    ("json", "v2.1"): b'{"schema_version": "v2.1", "state": "completed", "result": %b}' % RESULT,
    ("xml", "v2.0"): b"<response><status>completed</status><result>%b</result></response>" % RESULT,
    ("xml", "v2.1"): b"<response><schema_version>v2.1</schema_version><state>completed</state>"
    b"<result>%b</result></response>" % RESULT,
    ("protobuf", "v2.0"): shipped_message("v2.0")(status="completed", result_json=RESULT).SerializeToString(),
    ("protobuf", "v2.1"): shipped_message("v2.1")(
        state="completed", result_json=RESULT, result_code=0, schema_version="v2.1"
    ).SerializeToString(),
}


def headers_for(reader):
    return {"X-Qwen-Output-Format": reader[0], "X-Qwen-Schema-Version": reader[1]}


def test_legacy_and_new_schema(sidecar):
    with contextlib.ExitStack() as running:
        urls = {}
        for number, (writer, body) in enumerate(OUTPUTS.items()):
            tool = running.enter_context(Upstream())
            tool.answer(body, content_type=MEDIA_TYPES[writer[0]])
            urls[f"QWEN_TOOL_T{number}_URL"] = tool.url
        for reader in READERS:
            pod = sidecar(QWEN_OUTPUT_FORMAT=reader[0], QWEN_SCHEMA_VERSION=reader[1], **urls)
            for number, writer in enumerate(OUTPUTS):
                answer = pod.post(f"/tools/t{number}")
                assert read(answer.body, *reader) == ("completed", spelled(RESULT))
                assert (answer.status, answer.headers["X-Qwen-Verdict"]) == (200, "valid")
                path = {"from_format": writer[0], "from_version": writer[1], "to_format": reader[0]}
                assert pod.metric("qwen_tool_translations_total", tool=f"t{number}", **path) == 1
            assert pod.metric("qwen_tool_parse_errors_total") == 0
            assert pod.metric("qwen_tool_version_skew") == 3


@pytest.fixture(scope="module")
def pod():
    with Upstream() as tool:
        settings = {"QWEN_TOOL_WEB_SEARCH_URL": tool.url, "QWEN_TOOL_API_URL": tool.url, "QWEN_OUTPUT_FORMAT": "json"}
        with Sidecar(**settings, QWEN_TOOL_API_ENVELOPE="wrap", QWEN_TOOL_LOCAL_OUTPUT_FORMAT="protobuf") as running:
            running.tool = tool
            yield running


@pytest.mark.parametrize("reader", READERS, ids=str)
@pytest.mark.parametrize(
    ("status", "body", "reason", "verdict", "counter"),
    [
        (200, b'{"state": "\xff<]]>\x00', "invalid_json", "invalid", "qwen_tool_parse_errors_total"),
        (503, b"<html>Busy</html>", "tool_failed", "failed", "qwen_tool_upstream_errors_total"),
    ],
)
def test_a_failure_is_an_envelope_that_the_reader_can_parse(pod, reader, status, body, reason, verdict, counter):
    pod.tool.answer(body, status=status, headers={"Retry-After": "3"})
    before = pod.metric(counter, tool="web_search", reason=reason)
    answer = pod.post("/tools/web-search", headers=headers_for(reader))
    word, result = read(answer.body, *reader)
    error = dict(dict(result)["error"])
    assert (word, error["code"], error["excerpt"]) == ("error", reason, body.decode(errors="replace"))
    assert answer.status == (502 if status == 200 else status)
    want = {"X-Qwen-Verdict": verdict, "X-Qwen-Faults": reason, "Retry-After": "3", **headers_for(reader)}
    assert {name: answer.headers[name] for name in want} == want
    assert pod.metric(counter, tool="web_search", reason=reason) == before + 1


def test_an_error_status_with_an_envelope_keeps_both(pod):
    pod.tool.answer(b'{"status": "failed", "result": {"retry": 3}}', status=429)
    answer = pod.post("/tools/web_search")
    assert (answer.status, answer.json["state"], answer.headers["X-Qwen-Verdict"]) == (429, "failed", "valid")


@pytest.mark.parametrize(("ending", "status"), [(b"]}", 200), (b"", 502)])
def test_a_large_payload_is_treated_as_a_small_one_is(pod, ending, status):
    pod.tool.answer(b'{"status": "ok", "result": [%b1' % (b"1.10," * 2**20) + ending)
    answer = pod.post("/tools/web_search", headers=headers_for(("xml", "v2.0")))
    assert (answer.status, answer.body.count(b"1.10") == 2**20) == (status, status == 200)
    assert answer.headers["X-Qwen-Faults"] == (None if ending else "invalid_json")


def test_a_wrapped_apis_error_is_not_called_completed(pod):
    pod.tool.answer(b'{"detail": "no such city"}', status=404)
    answer = pod.post("/tools/api")
    assert (answer.status, answer.json["result"]["error"]["code"]) == (404, "tool_failed")


@pytest.mark.parametrize("status", [401, 403])
def test_no_excerpt_follows_a_refusal_of_credentials(pod, status):
    pod.tool.answer(b"bad token s3cret", status=status)
    assert b"s3cret" not in pod.post("/tools/web_search").body


def test_repairs_are_named_counted_and_logged(pod):
    pod.tool.answer("starting\r\n{'Status': 'ok', 'result': 's3cret'}\r\n".encode("utf-16"))
    answer = pod.post("/tools/web_search", headers={"X-Request-Id": "r-1"})
    assert answer.headers["X-Qwen-Faults"] == "encoding,log_noise,python_literal,field_spelling"
    assert pod.metric("qwen_tool_repairs_total", reason="python_literal") == 1
    assert pod.logged(request_id="r-1", reason="field_spelling", tool="web_search")
    assert "s3cret" not in json.dumps(pod.logs)


@pytest.mark.parametrize(
    ("headers", "want"),
    [
        ({}, "json"),
        ({"Accept": "*/*"}, "json"),
        ({"Accept": "text/xml"}, "xml"),
        ({"Accept": "application/json;q=0.4, Application/Protobuf; q=0.5, */*"}, "protobuf"),
        ({"Accept": "application/xml;q=0"}, "json"),
        ({"Accept": "application/xml, application/json"}, "json"),
        ({"Accept": "application/json", "X-Qwen-Output-Format": "XML"}, "xml"),
    ],
)
def test_the_format_is_negotiated(pod, headers, want):
    answer = pod.post("/translate/a", OUTPUTS["json", "v2.0"], headers)
    assert (answer.headers["X-Qwen-Output-Format"], answer.headers["Content-Type"]) == (want, MEDIA_TYPES[want])


@pytest.mark.parametrize(
    ("path", "headers", "status", "reason"),
    [
        ("/tools/web_search", {"X-Qwen-Output-Format": "yaml"}, 400, "bad_request"),
        ("/tools/web_search", {"X-Qwen-Schema-Version": "v9.0"}, 400, "bad_request"),
        ("/tools/web_search", {"Origin": "https://page.example"}, 403, "bad_request"),
        ("/tools/web_search/../x", {}, 400, "bad_request"),
        ("/tools/web_search/%2e%2E%2fx", {}, 400, "bad_request"),
        ("/tools/web_search/..;/x", {}, 400, "bad_request"),
        ("/tools/nothing", {}, 404, "no_such_tool"),
        ("/tools/", {}, 404, "no_such_tool"),
        ("/tools/local", {}, 404, "no_such_tool"),
        ("/translate/a", {"X-Qwen-Exit-Code": "one"}, 400, "bad_request"),
    ],
)
def test_a_bad_request_never_reaches_the_tool(pod, path, headers, status, reason):
    pod.tool.requests.clear()
    answer = pod.post(path, headers=headers)
    assert (answer.status, answer.json["result"]["error"]["code"], pod.tool.requests) == (status, reason, [])


def test_translate_applies_a_declared_tools_settings_and_labels_other_names_other(pod):
    assert pod.post("/translate/local", OUTPUTS["protobuf", "v2.0"]).json["state"] == "completed"
    assert pod.post('/translate/made"up', b"nonsense").status == 502
    assert pod.metric("qwen_tool_parse_errors_total", tool="other", reason="unknown_format") == 1
    assert b"made" not in pod.get("/metrics").body


def test_translate_takes_an_exit_status(pod):
    failed = {"X-Qwen-Exit-Code": "3"}
    with_envelope, without = (pod.post("/translate/a", body, failed) for body in (OUTPUTS["xml", "v2.0"], b"oops"))
    assert (with_envelope.status, with_envelope.json["state"]) == (502, "completed")
    assert (without.status, without.json["result"]["error"]["message"]) == (502, "the script exited with status 3")
