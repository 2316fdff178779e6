"""Large bodies, which are translated in worker processes."""

import contextlib
import functools
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness import Sidecar, Upstream, eventually, is_gone
from tests.shims.apis.replies import chat

SLOW = b'{"state":"ok","result":[' + b"NaN," * 7_000_000 + b"1]}"  # many seconds of repair


def noisy(size):
    """The log line keeps it off the fast path."""
    return b'starting\n{"state": "ok", "result": "%b"}' % (b"x" * size)


def answer_by_path(request):
    wanted = request.path.rpartition("/")[2]
    if request.path == chat.PATH:
        return request.reply(chat.whole({"content": "x" * 600_000, "finish": "stop"}))
    return request.reply(SLOW if wanted == "slow" else noisy(int(wanted)))


@pytest.fixture(scope="module")
def tools():
    with Upstream() as upstream:
        upstream.script = answer_by_path
        urls = {f"QWEN_{name}_URL": upstream.url for name in ("TOOL_A", "TOOL_B", "TOOL_HASTY", "MODEL")}
        yield urls | {"QWEN_SCHEMA_VERSION": "v2.1"}


@pytest.fixture(scope="module")
def pod(tools):
    with Sidecar(**tools, QWEN_TOOL_A_TIMEOUT_SECONDS="100", QWEN_TOOL_HASTY_TIMEOUT_SECONDS="1.5") as running:
        yield running


def is_translated(pod, size, tool="a"):
    return pod.post(f"/tools/{tool}/{size}").json["result"] == "x" * size


def busy_worker(pod):
    """The one that has taken in `SLOW`."""
    for worker in pod.workers():
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.memory_full_info().uss > len(SLOW) and worker.status() == psutil.STATUS_RUNNING:
                return worker
    return None


@contextlib.contextmanager
def slow_call(pod):
    """Gives the worker, and hangs up afterwards."""
    with pod.connection() as connection:
        connection.request("POST", "/tools/a/slow")
        yield eventually(lambda: busy_worker(pod))


def test_large_and_medium_bodies_at_once_are_all_translated_from_a_cold_start(sidecar, tools):
    pod, sizes = sidecar(**tools), [50_000, 3_000_000, 5_000_000, 9_000_000] * 4
    assert psutil.Process(pod.process.pid).children() == []
    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(functools.partial(is_translated, pod), sizes))


def test_slow_work_delays_nobody_else_and_ends_when_its_caller_leaves(pod):
    with slow_call(pod) as worker:
        worker.suspend()  # so that whatever waits for it waits for ever
        assert is_translated(pod, 100_000) and is_translated(pod, 5_000_000, "b")
        assert pod.post(chat.PATH, chat.request({"request": {"user": "u" * 9_000_000}})).status == 200
        assert not is_gone(worker.pid)
    eventually(lambda: is_gone(worker.pid))


@pytest.mark.parametrize("route", ["tools/hasty/slow", "translate/hasty"])
def test_the_deadline_covers_translation(pod, route):
    assert pod.post(f"/{route}", SLOW if "translate" in route else b"{}").failure == (504, "timeout")
    eventually(lambda: not busy_worker(pod))


def test_killed_workers_and_a_killed_fork_server_are_replaced(pod):
    for find in (pod.workers, psutil.Process(pod.process.pid).children):
        assert is_translated(pod, 100_000)
        for process in find():
            process.kill()
        assert is_translated(pod, 100_000) and is_translated(pod, 9_000_000)


def test_a_body_is_refused_after_two_tries_and_a_worker_that_died_idle_is_not_one(pod):
    assert is_translated(pod, 100_000)
    for idle in pod.workers():
        idle.kill()
        eventually(functools.partial(is_gone, idle.pid))
    with ThreadPoolExecutor(1) as callers:
        call = callers.submit(pod.post, "/tools/a/slow")
        for _ in range(2):
            (worker := eventually(lambda: busy_worker(pod))).kill()
            eventually(functools.partial(is_gone, worker.pid))
        assert call.result().failure == (503, "overloaded")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_process_outlives_the_sidecar(sidecar, tools, number):
    pod = sidecar(**tools)
    with slow_call(pod):
        assert is_translated(pod, 100_000)
        family = psutil.Process(pod.process.pid).children(recursive=True)
        os.kill(pod.process.pid, number)
        eventually(lambda: all(is_gone(process.pid) for process in family))


def test_workers_still_start_after_the_temporary_folder_is_removed(sidecar, tools, tmp_path):
    (folder := tmp_path / "t").mkdir()
    pod = sidecar(**tools, TMPDIR=folder)
    assert is_translated(pod, 9_000_000)  # a worker for so large a body is not kept
    shutil.rmtree(folder)
    assert is_translated(pod, 9_000_000)
