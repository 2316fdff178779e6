"""A running sidecar watches its tools' answers, and follows its contract files."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Sidecar, Upstream, eventually, run_command
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet

RELOADS, REFUSED = "qwen_sidecar_contract_reloads_total", "qwen_sidecar_contract_refused"


def rows(key, count=2):
    return [{key: "s3cret", "n": n} for n in range(count)]


def envelope(result):
    return json.dumps({"schema_version": "v2.1", "state": "completed", "result": result})


XML, LINES = "application/xml", "application/x-ndjson"
# Each tool's settings, its media type, its answer with a given key, and that key's path.
# fmt: off
WATCHED = {
    "enveloped": ({"ENVELOPE": "expect", "READER_FORMAT": "protobuf"}, "application/json",
                  lambda key: envelope(rows(key)), "result[].old"),
    "wrapped": ({"ENVELOPE": "wrap"}, "application/json", lambda key: json.dumps(rows(key)), "result[].old"),
    "observed": ({"ENVELOPE": "none", "MODE": "observe"}, "application/json", lambda key: json.dumps(rows(key)),
                 "result[].old"),
    "large": ({"ENVELOPE": "none"}, "application/json", lambda key: json.dumps(rows(key, 700)), "result[].old"),
    "lines": ({"ENVELOPE": "none"}, LINES, lambda key: "\n".join(map(json.dumps, rows(key))), "result.old"),
    "xml": ({"ENVELOPE": "none"}, XML, lambda key: f"<r><{key}>s3cret</{key}><n>1</n></r>", "result.r.old"),
    "large_xml": ({"ENVELOPE": "none"}, XML, lambda key: f"<r><{key}>s3cret</{key}><n>{'1' * 17000}</n></r>",
                  "result.r.old"),
}
# fmt: on


@pytest.fixture(scope="module")
def watching():
    with Upstream() as upstream:
        settings = {
            f"QWEN_TOOL_{name.upper()}_{setting}": value
            for name, (own, *_) in WATCHED.items()
            for setting, value in (own | {"URL": upstream.url}).items()
        }
        with Sidecar(**settings) as pod:
            yield upstream, pod


@pytest.mark.parametrize("name", WATCHED)
def test_drift_is_counted_and_logged_with_no_value(watching, name):
    (upstream, pod), (_, media_type, answer, path) = watching, WATCHED[name]

    def call(key, times, status=200):
        upstream.answer(answer(key).encode(), content_type=media_type, status=status)
        for n in range(times):
            pod.get(f"/tools/{name}/users/{n}?token=s3cret")

    call("error", 3, status=404)
    call("old", 50)
    eventually(lambda: call("new", 10) or pod.metric("qwen_tool_shape_changes_total", tool=name, kind="missing"))
    (line,) = pod.logged(event="shape_changed", tool=name)
    assert (line["field"], line["kind"], "users" in json.dumps(line)) == ("old", "missing", False)
    shapes = pod.get(f"/internal/shapes/{name}")
    assert shapes.json["drift"] == [{"route": "GET /users/*", "path": path, "kind": "missing"}]
    assert path in shapes.json["routes"][0]["before"]
    assert b"s3cret" not in shapes.body


@pytest.mark.parametrize(
    ("media_type", "body", "name"),
    [(XML, b"<n>1</n>", "xml"), ("text/html", b"<p>Log in", "html"), ("text/csv", b"n\n1", "other")],
)
def test_another_format_is_drift_unless_the_caller_asked_for_it(sidecar, upstream, media_type, body, name):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url)
    upstream.answer(b'{"n": 1}')
    for n in range(50):
        pod.get(f"/tools/a/chosen/{n}")
        pod.get(f"/tools/a/orders/{n}")
    upstream.answer(body, content_type=media_type)
    for n in range(3):
        pod.get(f"/tools/a/chosen/{n}", headers={"Accept": media_type})
        pod.get(f"/tools/a/chosen/{n}?format={media_type}")
    assert [pod.get(f"/tools/a/orders/{n}").body for n in range(3)] == [body] * 3
    (line,) = pod.logged(event="shape_changed")
    assert (line["kind"], line["format"]) == ("retyped", name)
    shown = run_command("status", QWEN_LISTEN=pod.address).stdout.decode().splitlines()
    assert shown[3:] == ["Drift in a, GET /orders/*: its answers have another format"]
    derived = run_command("derive", "--shapes", "-", stdin=pod.get("/internal/shapes/a").body)
    assert (derived.returncode, b"GET /orders/* answers in another format" in derived.stdout) == (1, True)


@pytest.mark.parametrize(
    ("asked", "media_type", "body"),
    [(b'{"stream": true}', LINES, b'{"part": 1}\n{"part": 2}\n'), (b'{"format": "CSV"}', "text/csv", b"n\n1")],
)
def test_lines_or_a_format_that_the_body_chose_are_no_drift(sidecar, upstream, asked, media_type, body):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url)

    def call(times, sent, answer, content_type):
        upstream.answer(answer, content_type=content_type)
        for _ in range(times):
            pod.post("/tools/a/export", sent, headers={"Content-Type": "application/json"})

    call(50, b"{}", b'{"n": 1}', "application/json")
    call(12, asked, body, media_type)
    call(3, b"{}", b"<p>Log in", "text/html")  # real drift, which is learned after all the rest
    (line,) = pod.logged(event="shape_changed")
    assert line.get("format") == "html"


def test_shapes_of_no_tool_are_not_found(watching):
    assert watching[1].get("/internal/shapes/nobody").failure == (404, "not_found")


def contract(name, first="1"):
    """The reader gets the tool's x under this name."""
    change = f'changes = [{{ rename = "result.{name}", to = "result.x" }}]'
    return f'format = 2\n[[version]]\nname = "{first}"\n[[version]]\nname = "2"\n{change}\n'


@pytest.fixture
def pod(tmp_path, sidecar, upstream):
    """The tools a and b each have a contract."""
    upstream.answer(b'{"x": 1}')
    settings = {"QWEN_TOOL_A_SAMPLE_INPUT": "{}"}
    for tool in "ab":
        (tmp_path / f"{tool}.toml").write_text(contract("first"))
        own = {"URL": upstream.url, "ENVELOPE": "none", "CONTRACTS_FILE": str(tmp_path / f"{tool}.toml")}
        settings |= {f"QWEN_TOOL_{tool.upper()}_{name}": value for name, value in own.items()}
    running = sidecar(**settings)
    running.settings, running.file = settings, tmp_path / "a.toml"
    return running


def test_a_changed_file_reaches_calls_and_workers_and_a_call_keeps_its_contract(pod, upstream):
    large, (has_come, may_answer) = (
        json.dumps({"x": 1, "pad": "p" * (1 << 20)}).encode(),
        [threading.Event() for _ in "12"],
    )

    def answer(request):
        if request.path == "/slow":
            has_come.set()
            may_answer.wait(60)
        request.reply(large if request.path == "/large" else b'{"x": 1}')

    upstream.script = answer
    assert "first" in pod.get("/tools/a/large").json
    for tool in "ab" * 10:
        pod.get(f"/tools/{tool}")
    eventually(lambda: all(pod.get(f"/internal/shapes/{tool}").json["routes"] for tool in "ab"))
    digest = pod.get("/internal/status").json["tools"]["a"]["contract_digest"]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(pod.get, "/tools/a/slow")
        has_come.wait(60)
        pod.file.write_text(contract("second"))
        (reloaded,) = pod.logged(event="contract_reloaded")
        may_answer.set()
        assert slow.result().json == {"first": 1}
    assert [bool(pod.get(f"/internal/shapes/{tool}").json["routes"]) for tool in "ab"] == [False, True]
    assert "second" in pod.get("/tools/a/large").json
    assert (pod.get("/tools/a").json, pod.get("/tools/b").json) == ({"second": 1}, {"first": 1})
    in_force = (
        pod.metric("qwen_sidecar_contract_info", tool="a", digest=each) for each in (digest, reloaded["digests"]["a"])
    )
    assert (list(in_force), pod.metric(RELOADS, result="ok")) == ([0, 1], 1)


def test_a_refused_file_is_reported_once_and_check_sees_it(pod):
    def check():
        return run_command("check", "--live", QWEN_LISTEN=pod.address, **pod.settings)

    def refuse(text, count):
        pod.file.write_text(text)
        pod.process.send_signal(signal.SIGHUP)
        eventually(lambda: pod.metric(RELOADS, result="failed") == count)
        assert (pod.get("/tools/a").json, pod.metric(REFUSED)) == ({"first": 1}, 1)
        return eventually(lambda: pod.logged(event="contract_refused")[count - 1 :])[0]["message"]

    assert "read as version 1, which would become 0" in refuse(contract("second", first="0"), 1)
    stale = check()
    assert (stale.returncode, b"the running sidecar holds the contract" in stale.stdout) == (1, True)
    assert "late.json" in refuse(contract("third") + 'result_schema = "late.json"\n', 2)
    pod.process.send_signal(signal.SIGHUP)
    assert check().returncode == 2
    (pod.file.parent / "late.json").write_text('{"required": ["x"]}')
    eventually(lambda: pod.get("/tools/a").json == {"third": 1})
    assert (pod.metric(REFUSED), pod.metric(RELOADS, result="failed"), check().returncode) == (0, 2, 0)


def test_a_reload_logs_the_warnings_of_the_new_file(pod):
    pod.file.write_text(contract("second") + '[[version.route]]\nmatch = "GET /orders/:id"')
    assert ":id matches only itself" in pod.logged(event="contract_warning")[0]["message"]


def test_status_shows_that_an_mcp_list_has_changed(sidecar, upstream):
    fleet = upstream.script = Fleet()
    pod = sidecar(QWEN_TOOL_A_URL=f"{upstream.url}/mcp", QWEN_TOOL_A_ENVELOPE="mcp")
    client = Client(pod.address, "/tools/a")
    for version in ("old", "new"):
        fleet.replace(version)
        client.ask("tools/list")
    pod.logged(event="shape_changed", kind="list")
    assert b"Drift in a: its list of tools has changed" in run_command("status", QWEN_LISTEN=pod.address).stdout


def test_an_mcp_tool_is_watched_by_name_and_mended_by_a_reload(tmp_path, sidecar, upstream):
    fleet = upstream.script = Fleet()
    (file := tmp_path / "a.toml").write_text('format = 2\n[[version]]\nname = "old"\n')
    pod = sidecar(QWEN_TOOL_A_URL=f"{upstream.url}/mcp", QWEN_TOOL_A_ENVELOPE="mcp", QWEN_TOOL_A_CONTRACTS_FILE=file)
    client = Client(pod.address, "/tools/a")
    for version, calls in (("old", 50), ("new", 10)):
        fleet.replace(version)
        for _ in range(calls):
            client.call("purge")
    pod.logged(event="shape_changed", field="count")
    draft = run_command("derive", "--shapes", "-", stdin=pod.get("/internal/shapes/a").body).stdout
    file.write_bytes(draft.replace(b"# { rename", b"{ rename"))
    pod.logged(event="contract_reloaded")
    assert client.call("purge") == {"count": 3}


def test_a_login_page_is_drift_under_a_contract_too(pod, upstream):
    for _ in range(50):
        pod.get("/tools/a")
    upstream.answer(b"<p>Log in", content_type="text/html")
    for _ in range(3):
        pod.get("/tools/a")
    assert pod.logged(event="shape_changed")[0]["format"] == "html"
