"""Health, readiness, the gate, the drain and SIGTERM."""

import http.client
import json
import secrets
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from proxy.lifecycle import state
from tests.harness import SIDECAR, call, environment, eventually, free_port, is_gone, run_command
from tests.shims.apis.replies import chat

NEW = b'{"schema_version": "v2.1", "status": "ok", "state": "ok", "result": 1}'
DRAIN = "/internal/drain_tool_calls"


def hold_calls(upstream):
    """Calls to /slow paths wait for the event that this returns."""
    release = threading.Event()
    upstream.script = lambda request: ("slow" not in request.path or release.wait(60), request.reply(NEW))
    return release


def test_a_parse_error_degrades_health_but_not_liveness_or_readiness(sidecar, upstream):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_ENVELOPE="expect")
    assert pod.get("/healthz").json == {"status": "ok", "tool_integration": {"status": "ok", "last_error": None}}
    assert b'qwen_tool_parse_errors_total{reason="invalid_json",tool="a"} 0.0' in pod.get("/metrics").body
    upstream.answer(b'{"state": "s3cret')
    request_id = pod.post("/tools/a").headers["X-Request-Id"]
    health, status = pod.get("/healthz"), pod.get("/internal/status")
    tools = health.json["tool_integration"]
    assert (health.status, tools["status"], tools["last_error"]["reason"]) == (200, "degraded", "invalid_json")
    assert (pod.get("/readyz").status, status.json["recent_faults"][0]["tool"]) == (200, "a")
    (line,) = pod.logged(request_id=request_id, error="ToolResponseError", level="error")
    assert b"s3cret" not in health.body + status.body + json.dumps(line).encode()


def test_status_shows_what_each_tool_wrote_and_no_secret(sidecar, upstream):
    upstream.answer(NEW)
    pod = sidecar(QWEN_TOOL_A_URL=f"{upstream.url}/s3cret?k=s3cret", QWEN_TOOL_B_COMMAND="true --token s3cret")
    pod.post("/tools/a", headers={"X-Qwen-Schema-Version": "v2.1"})
    status = pod.get("/internal/status")
    assert status.json["tools"]["a"]["last_seen"] == {"format": "json", "version": "v2.1"}
    assert (status.json["settings"]["QWEN_OUTPUT_FORMAT"], b"s3cret" in status.body) == ("json", False)
    assert pod.get("/internal/schema_version").json == {"tool_output_schema": "v2.1"}
    assert pod.get("/internal/status", {"Origin": "null"}).status == 403


def test_the_metrics_listener_serves_nothing_else(sidecar, upstream):
    public = sidecar(QWEN_METRICS_LISTEN="127.0.0.1:0", QWEN_MODEL_URL=upstream.url).listeners["metrics"]
    want = {"/healthz": 200, "/readyz": 200, "/metrics": 200, "/metrics/../internal/status": 400}
    want |= dict.fromkeys(("/tools/a", "/translate/a", "/internal/status", DRAIN, "/v1/models"), 404)
    assert {path: call(public, "GET", path).status for path in want} == want


def test_a_log_that_nobody_reads_holds_up_no_request():
    address = f"127.0.0.1:{free_port()}"
    with subprocess.Popen(SIDECAR, env=environment({"QWEN_LISTEN": address}), stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()
            assert {call(address, "POST", "/translate/a", b"x").status for _ in range(500)} == {502}
            assert len([json.loads(process.stderr.readline()) for _ in range(500)]) == 500
        finally:
            process.kill()


def test_readiness_follows_the_model_server(sidecar, upstream):
    pod = sidecar(QWEN_MODEL_URL=upstream.url)
    for health, ready in ((200, 200), (503, 503), (404, 200)):  # Ollama has no such route
        upstream.health = health
        eventually(lambda ready=ready: pod.get("/readyz").status == ready)
        assert pod.metric("qwen_sidecar_ready") == (ready == 200)


def test_a_health_check_that_outlasts_many_probes_still_counts(sidecar, upstream):
    answering = threading.Event()
    upstream.health, upstream.script = None, lambda request: (answering.wait(60), request.reply(b""))
    pod = sidecar(QWEN_MODEL_URL=upstream.url)
    assert [pod.get("/readyz").status for _ in range(6)] == [503] * 6  # each waits 0.7 s
    answering.set()
    assert (pod.get("/readyz").status, len(upstream.requests)) in ((200, 1), (200, 2))


def test_a_health_path_that_was_chosen_must_exist(sidecar, upstream):
    upstream.answer(b"", status=404)
    pod = sidecar(QWEN_MODEL_URL=upstream.url, QWEN_MODEL_HEALTH_PATH="/helth")
    eventually(lambda: "HTTP 404" in pod.get("/readyz").json["reason"])


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="a pod has /dev/shm")
def test_the_gate_stays_open_when_only_the_sidecar_restarts(sidecar, upstream, request, monkeypatch):
    def start(pod_name):
        gate = {"QWEN_READY_GATE": "on", "QWEN_TOOL_A_URL": upstream.url, "QWEN_TOOL_A_SAMPLE_INPUT": "{}"}
        return sidecar(**gate, QWEN_TOOL_A_ENVELOPE="expect", KUBERNETES_SERVICE_HOST="127.0.0.1", HOSTNAME=pod_name)

    monkeypatch.setenv("HOSTNAME", name := secrets.token_hex(8))
    upstream.answer(NEW)
    start(name).logged(event="gate_open")
    request.addfinalizer(lambda: shutil.rmtree(f"/dev/shm/qwen-sidecar-{state._pod()}"))
    upstream.answer(NEW.replace(b"v2.1", b"v3.0"))
    restarted, new_pod = start(name), start(f"{name}-new")
    new_pod.logged(event="gate_closed")
    assert (restarted.get("/readyz").status, new_pod.get("/readyz").status) == (200, 503)


@pytest.mark.parametrize("probe", ["SAMPLE_INPUT", "PROBE_URL"])
def test_the_gate_holds_back_a_new_pod_and_then_stays_open(sidecar, upstream, probe):
    def speak(version):
        upstream.answer(
            json.dumps({"schema_version": version, "tool_output_schema": version, "state": "ok", "result": 1}).encode()
        )

    speak("v3.0")
    setting = {f"QWEN_TOOL_A_{probe}": "{}" if probe == "SAMPLE_INPUT" else f"{upstream.url}/version"}
    pod = sidecar(QWEN_READY_GATE="true", QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_ENVELOPE="expect", **setting)
    eventually(lambda: "no translation path from the tool a" in (pod.get("/readyz").json["reason"] or ""))
    speak("v2.0")
    eventually(lambda: pod.get("/readyz").status == 200)
    speak("v3.0")
    asked = len(upstream.requests)
    assert (pod.get("/readyz").status, len(upstream.requests)) == (200, asked)
    assert pod.metric("qwen_tool_version_skew", tool="a") == 1


def test_the_gate_does_not_count_a_dead_or_broken_tool_as_incompatible(sidecar, upstream):
    upstream.answer(b"{")
    tools = {"QWEN_TOOL_A_URL": f"http://127.0.0.1:{free_port()}", "QWEN_TOOL_B_URL": upstream.url}
    pod = sidecar(QWEN_READY_GATE="on", QWEN_TOOL_A_SAMPLE_INPUT="{}", QWEN_TOOL_B_SAMPLE_INPUT="{}", **tools)
    eventually(lambda: pod.get("/readyz").status == 200)


@pytest.mark.parametrize("path", ["/tools/a/slow", "/v1/slow"])
def test_a_drain_waits_for_either_hop_and_keeps_serving(sidecar, upstream, path):
    release = hold_calls(upstream)
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_MODEL_URL=upstream.url, QWEN_DRAIN_MIN_SECONDS="0")
    with ThreadPoolExecutor(3) as callers:
        slow = callers.submit(pod.post, path)
        eventually(lambda: upstream.requests)
        drains = [callers.submit(pod.post, DRAIN) for _ in range(2)]
        eventually(lambda: pod.metric("qwen_sidecar_draining"))
        late = pod.post("/tools/a")
        assert (late.body, late.headers["Connection"], pod.get("/readyz").status) == (NEW, "close", 503)
        assert not any(drain.done() for drain in drains)
        release.set()
        assert [drain.result().json for drain in drains] == [{"drained": True, "in_flight": 0}] * 2
        assert slow.result().body == NEW


def test_a_drain_gives_up_and_then_lapses(sidecar, upstream):
    release = hold_calls(upstream)
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_DRAIN_SECONDS="0.2")
    with ThreadPoolExecutor(1) as callers:
        slow = callers.submit(pod.post, "/tools/a/slow")
        eventually(lambda: upstream.requests)
        assert pod.post(DRAIN).json == {"drained": False, "in_flight": 1}
        eventually(lambda: pod.get("/readyz").status == 200)
        release.set()
        assert slow.result().body == NEW


def test_sigterm_loses_no_call_even_to_a_slow_reader(sidecar, upstream):
    large = NEW.replace(b"1}", b'"%b"}' % (b"x" * 2**24))
    upstream.answer(large)
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_DRAIN_MIN_SECONDS="0")
    connection = http.client.HTTPConnection(pod.address, timeout=60)
    connection.request("GET", "/tools/a")
    unread = connection.getresponse()
    pod.process.send_signal(signal.SIGTERM)
    pod.logged(event="draining")
    assert pod.post("/translate/a", NEW).body == NEW
    assert unread.read() == large
    assert pod.process.wait(30) == 0
    connection.close()


def test_calls_that_outlast_the_drain_get_an_error(sidecar, upstream):
    upstream.script = lambda request: request.wait_for_hang_up()
    pod = sidecar(QWEN_TOOL_A_COMMAND="sleep 600", QWEN_MODEL_URL=upstream.url, QWEN_DRAIN_SECONDS="0.3")
    with ThreadPoolExecutor(3) as callers:
        stuck = [callers.submit(pod.post, path, chat.request({})) for path in ("/tools/a", chat.PATH, "/v1/other")]
        (script,) = eventually(psutil.Process(pod.process.pid).children)
        eventually(lambda: len(upstream.requests) == 2)
        pod.process.terminate()
        assert [each.result().failure for each in stuck] == [(503, "shutting_down")] * 3
    assert pod.process.wait(30) == 0
    eventually(lambda: is_gone(script.pid))
    assert pod.logged(event="stopped", abandoned=3)
    assert {line["reason"] for line in pod.logged(event="fault")} == {"shutting_down"}


def test_sighup_does_not_end_the_process(sidecar):
    pod = sidecar(QWEN_DRAIN_MIN_SECONDS="0")
    pod.process.send_signal(signal.SIGHUP)
    assert pod.post("/translate/a", NEW).body == NEW
    pod.process.terminate()
    assert pod.process.wait(30) == 0


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def test_a_listener_with_no_host_serves_both_families(sidecar):
    port = sidecar(QWEN_METRICS_LISTEN=":0").listeners["metrics"].rpartition(":")[2]
    assert call(f"127.0.0.1:{port}", "GET", "/healthz").status == 200
    if not has_ipv6_loopback():
        pytest.skip("this machine has no IPv6")
    assert call(f"[::1]:{port}", "GET", "/healthz").status == 200


def test_the_probe_and_drain_commands_reach_the_pods_sidecar(sidecar):
    pod = sidecar(QWEN_DRAIN_MIN_SECONDS="0")
    assert run_command("probe", QWEN_LISTEN=pod.address).returncode == 0
    assert json.loads(run_command("drain", QWEN_LISTEN=pod.address).stdout)["drained"]
    assert run_command("probe", QWEN_LISTEN=f"127.0.0.1:{free_port()}").returncode == 1


def test_the_health_check_reads_its_answer_and_so_keeps_its_connection(sidecar, upstream):
    def script(request):
        request.stream([b"fine"] * 2000, "text/plain")

    upstream.health, upstream.script = None, script
    pod = sidecar(QWEN_MODEL_URL=upstream.url)
    eventually(lambda: pod.get("/readyz").status == 200 and len(upstream.requests) >= 5)
    assert len({request.client_address for request in upstream.requests}) < len(upstream.requests)


def test_a_tools_deadline_holds_for_translate_too(sidecar):
    with sidecar(QWEN_TOOL_A_TIMEOUT_SECONDS="0.2").connection() as connection:
        connection.request("POST", "/translate/a", b"{", {"Content-Length": "2"})
        assert connection.getresponse().status == 408
