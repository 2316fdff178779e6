"""The default waits and queues of docs/limits.md. All the waits run side by side.

Each has its real length, except that from five minutes on the sidecar's clock is sped up, by libfaketime.
"""

import contextlib
import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.contracts import contract
from tests.harness import Sidecar, Upstream, eventually
from tests.limits.bulk import MIB
from tests.proxy.tool_hop.mcp.fleet import Client, Fleet, event, result_of
from tests.shims.apis.replies import chat
from tests.shims.mcp.releases import write_contract

SLACK_SECONDS = 15  # for a busy machine
SPED_UP_SECONDS = 60  # that a wait takes with a fast clock
FAKETIME = "/usr/$LIB/faketime/libfaketimeMT.so.1"  # the dynamic linker fills in $LIB
CALL = {"id": "a", "method": "tools/call", "params": {"name": "purge", "arguments": {}}}
SLOW_CODE = "import time\nclass Slow:\n    def up(value): time.sleep(999)\n    down = up\n"


def _post(sidecar, path, headers=None):
    with sidecar.connection() as connection:
        connection.timeout = 100
        connection.request("POST", path, b"{", headers or {})
        response = connection.getresponse()
        return response.status, response.getheader("X-Qwen-Faults")


def slow_service(tool, start, folder):
    tool.script = lambda request: time.sleep(65) or request.reply(b"{}")
    return _post(start(), "/tools/t") == (200, None)


def slow_script(tool, start, folder):
    return _post(start(QWEN_TOOL_S_COMMAND="sleep 999"), "/tools/s") == (504, "timeout")


def slow_work(tool, start, folder):
    (folder / "slow.py").write_text(SLOW_CODE)
    (folder / "c.toml").write_text(contract('convert = "result", with = "slow.py:Slow"'))
    tool.answer(b"{}")
    own = {"QWEN_TOOL_T_CONTRACTS_FILE": folder / "c.toml", "QWEN_TOOL_T_WRITER_VERSION": 2}
    return _post(start(QWEN_CONTRACT_CODE="true", **own), "/tools/t") == (504, "timeout")


def slow_upload(tool, start, folder):
    return _post(start(), "/translate/t", {"Content-Length": "2"}) == (408, "bad_request")


def longest_retry_after(tool, start, folder):
    tool.script = lambda request: request.reply(b"{}", 200 if tool.requests[1:] else 503, headers={"Retry-After": 20})
    return _post(start(QWEN_TOOL_T_IDEMPOTENT="true"), "/tools/t") == (200, None)


def idle_upstream(tool, start, folder):
    closed = threading.Event()
    tool.script = lambda request: (request.reply(b"{}"), request.wait_for_hang_up(), closed.set())
    return start().post("/tools/t").status == 200 and closed.wait(100)


def caller_that_stops_reading(tool, start, folder):
    tool.answer(b'{"status": "ok", "result": "%b"}' % (b"a" * 20 * MIB))
    sidecar = start(QWEN_TOOL_T_ENVELOPE="expect")
    with sidecar.connection() as connection:
        connection.request("POST", "/tools/t", b"{}")
        with connection.getresponse():
            for _ in range(150):
                if not sidecar.metric("qwen_sidecar_buffered_bytes"):
                    return True
                time.sleep(1)
    return False


def model_server_that_accepts_nothing(tool, start, folder):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        sidecar = start(QWEN_MODEL_URL=f"http://127.0.0.1:{full.getsockname()[1]}")
        return _post(sidecar, "/v1/chat/completions") == (502, "unreachable")


def never_answer(request):
    request.wait_for_hang_up()


def idle_caller(tool, start, folder):
    with start().connection() as connection:
        connection.timeout = 100
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        return connection.sock.recv(1) == b""


def silent_model_server(tool, start, folder):
    tool.script = never_answer
    return _post(start(QWEN_MODEL_URL=tool.url), chat.PATH) == (504, "timeout")


def drain(tool, start, folder):
    tool.script = never_answer
    sidecar = start()
    with ThreadPoolExecutor(1) as caller:
        answer = caller.submit(_post, sidecar, "/tools/t")
        eventually(lambda: tool.requests)
        sidecar.process.terminate()
        return answer.result() == (503, "shutting_down")


def slow_detokenize(tool, start, folder):
    reply = chat.whole({"calls": [["now", "{}"]], "finish": "tool_calls"})[:-1] + b',"sglext":{"output_ids":[[1,2]]}}'
    tool.script = lambda request: request.reply(reply) if request.path == chat.PATH else never_answer(request)
    answer = start(QWEN_MODEL_URL=tool.url).post(chat.PATH, chat.request({}))
    return (answer.headers["X-Qwen-Verdict"], tool.requests[-1].path) == ("valid", "/detokenize")


def slow_health_check(tool, start, folder):
    tool.health, tool.script = None, never_answer
    sidecar = start(QWEN_MODEL_URL=tool.url)
    return eventually(lambda: "did not answer in time" in sidecar.get("/readyz").json["reason"], 100)


def slow_tool_at_the_gate(tool, start, folder):
    tool.script = never_answer
    sidecar = start(QWEN_READY_GATE="on", QWEN_TOOL_T_ENVELOPE="expect", QWEN_TOOL_T_SAMPLE_INPUT="{}")
    return eventually(lambda: sidecar.get("/readyz").status == 200, 100)


def _mcp(tool, start, over_sse=False, **settings):
    """A fleet, and a client of it."""
    tool.script = Fleet()
    return tool.script, Client(start(QWEN_TOOL_T_ENVELOPE="mcp", **settings).address, "/tools/t", over_sse)


def slow_mcp_call(tool, start, folder):
    fleet, client = _mcp(tool, start, over_sse=True)
    fleet.on["tools/call"] = never_answer
    client.post(CALL)
    return b"no answer within 300 seconds" in client.stream.data()


def slow_mcp_list(tool, start, folder):
    fleet, client = _mcp(tool, start)
    fleet.on["tools/list"] = never_answer
    return client.call("wait") == {}


def mcp_stream_that_lingers(tool, start, folder):
    def linger(request):
        request.begin(200, {"Content-Type": "text/event-stream"})
        request.wfile.write(event(fleet.response(request)))
        never_answer(request)

    fleet, client = _mcp(tool, start)
    fleet.on["tools/call"] = linger
    return client.call("wait") == {}


def cancelled_mcp_call(tool, start, folder):
    given_up = threading.Event()
    fleet, client = _mcp(tool, start, over_sse=True)
    fleet.on["tools/call"] = lambda request: (never_answer(request), given_up.set())
    client.post(CALL)
    eventually(lambda: "tools/call" in fleet.methods)
    client.post({"method": "notifications/cancelled", "params": {"requestId": CALL["id"]}})
    return given_up.wait(100)


def calls_that_keep_coming_to_a_lost_session(tool, start, folder):
    fleet, client = _mcp(tool, start, over_sse=True)
    fleet.sessions = True
    client.greet().call("wait")
    fleet.replace("old")
    for id in range(100, 600):  # each is accepted after a tenth of a second
        client.post(CALL | {"id": id})
        if fleet.ran[1:]:
            return b"session_lost" in client.stream.data()
    return False


def time_to_resume(tool, start, folder):
    result = result_of({"removed": 3})
    own = {"GUARD": "false", "CONTRACTS_FILE": write_contract(folder), "WRITER_VERSION": "new"}
    fleet, client = _mcp(tool, start, **{f"QWEN_TOOL_T_{name}": own[name] for name in own})
    fleet.on["tools/call"] = lambda request: request.stream([b"id: 1\ndata:\n\n"])
    fleet.on["GET"] = lambda r: r.stream([event({"id": int(r.headers["Last-Event-ID"]), "result": result})])
    for id in range(100):
        client.post(CALL | {"id": id})
    for id in range(100):  # one is resumed each second
        if client.listen(**{"Last-Event-ID": id}).message()["result"] == result:
            return True
        time.sleep(1)
    return False


# Each says whether it ended as it should, after these seconds.
WAITS = {
    slow_service: 65,
    slow_script: 20,
    slow_work: 60,
    slow_upload: 60,
    longest_retry_after: 20,
    idle_upstream: 1,
    caller_that_stops_reading: 120,
    model_server_that_accepts_nothing: 10,
    idle_caller: 3630,
    silent_model_server: 600,
    drain: 25,
    slow_detokenize: 2,
    slow_health_check: 20,
    slow_tool_at_the_gate: 5,
    slow_mcp_call: 300,
    slow_mcp_list: 30,
    mcp_stream_that_lingers: 0.5,
    cancelled_mcp_call: 2,
    calls_that_keep_coming_to_a_lost_session: 10,
    time_to_resume: 3600,
}


def real_seconds(wait):
    return WAITS[wait] if WAITS[wait] < 300 else SPED_UP_SECONDS


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    one_at_a_time = threading.Lock()  # twenty starts at once would delay the shortest waits

    def timed(wait, folder):
        started = None

        def start(**settings):
            nonlocal started
            if (speed := WAITS[wait] / real_seconds(wait)) > 1:
                settings |= {"LD_PRELOAD": FAKETIME, "FAKETIME": f"+0 x{speed}"}
            with one_at_a_time:
                sidecar = stack.enter_context(Sidecar(QWEN_TOOL_T_URL=tool.url, **settings))
            started = time.monotonic()
            return sidecar

        with Upstream() as tool, contextlib.ExitStack() as stack:
            return wait(tool, start, folder), time.monotonic() - started

    with ThreadPoolExecutor(len(WAITS)) as pool:
        yield {wait: pool.submit(timed, wait, tmp_path_factory.mktemp("wait")) for wait in WAITS}


@pytest.mark.parametrize("wait", WAITS, ids=lambda wait: wait.__name__)
def test_a_wait_ends_as_stated(waiting, wait):
    is_right, seconds = waiting[wait].result()
    assert is_right
    assert max(real_seconds(wait) - 1, real_seconds(wait) * 0.9) < seconds < real_seconds(wait) + SLACK_SECONDS


@pytest.mark.parametrize(("seconds", "errors"), [(3, 1), (6, 0)])
def test_a_relayed_answer_is_checked_only_if_it_ends_in_time(sidecar, upstream, seconds, errors):
    def slowly(request):
        request.begin(200, {"Content-Type": "application/json", "Content-Length": 2})
        request.wfile.write(b"{")
        time.sleep(seconds)
        request.wfile.write(b"{")

    upstream.script = slowly
    running = sidecar(QWEN_TOOL_T_URL=upstream.url)
    assert running.get("/tools/t").body == b"{{"
    eventually(lambda: running.metric("qwen_tool_requests_total"))
    assert running.metric("qwen_tool_parse_errors_total") == errors


def settled(count, least):
    """What `count()` gives a second after it has reached `least`, by when one more would have started."""
    eventually(lambda: count() >= least)
    time.sleep(1)
    return count()


def test_256_mcp_calls_run_at_once(sidecar, upstream):
    fleet, may_answer = Fleet(), threading.Event()
    upstream.script, fleet.on["tools/call"] = fleet, lambda request: (may_answer.wait(100), fleet.serve(request))
    running = sidecar(QWEN_TOOL_T_URL=upstream.url, QWEN_TOOL_T_ENVELOPE="mcp", QWEN_TOOL_T_GUARD="false")
    with ThreadPoolExecutor(260) as callers:
        answers = callers.map(lambda _: Client(running.address, "/tools/t").call("wait"), range(260))
        at_once = settled(lambda: len(fleet.requests), 256)
        may_answer.set()
        assert (at_once, list(answers)) == (256, [{}] * 260)


@pytest.mark.parametrize(("size", "workers"), [(MIB, 3), (MIB + 1, 2), (8 * MIB, 2), (8 * MIB + 1, 1)])
def test_workers_for_all_tools(sidecar, upstream, tmp_path, size, workers):
    (tmp_path / "slow.py").write_text(SLOW_CODE)
    (tmp_path / "c.toml").write_text(contract('convert = "result", with = "slow.py:Slow"'))
    upstream.answer(b'"%b"' % (b"a" * (size - 2)))
    own = {"URL": upstream.url, "CONTRACTS_FILE": tmp_path / "c.toml", "WRITER_VERSION": 2}
    settings = {f"QWEN_TOOL_T{n}_{name}": own[name] for n, name in itertools.product(range(4), own)}
    running = sidecar(QWEN_CONTRACT_CODE="true", **settings)
    with contextlib.ExitStack() as stack:
        for n in range(4):
            stack.enter_context(running.connection()).request("GET", f"/tools/t{n}")
        assert settled(lambda: len(running.workers()), workers) == workers


def test_a_service_has_no_queue(sidecar, upstream):
    everyone = threading.Barrier(300, timeout=50)
    upstream.script = lambda request: (everyone.wait(), request.reply(b"{}"))
    running = sidecar(QWEN_TOOL_T_URL=upstream.url)
    with ThreadPoolExecutor(300) as callers:
        assert {answer.status for answer in callers.map(running.post, ["/tools/t"] * 300)} == {200}


def test_eight_scripts_run_at_once(sidecar, tmp_path):
    script = f"sh -c 'cd {tmp_path}; touch $$; until test -e done; do sleep 0.1; done'"
    running = sidecar(QWEN_TOOL_S_COMMAND=script, QWEN_TOOL_S_ENVELOPE="wrap")
    with ThreadPoolExecutor(12) as callers:
        answers = callers.map(running.post, ["/tools/s"] * 12)
        eventually(lambda: running.metric("qwen_sidecar_in_flight") == 12)
        at_once = settled(lambda: len(list(tmp_path.iterdir())), 8)
        (tmp_path / "done").touch()
        assert (at_once, {answer.status for answer in answers}) == (8, {200})
