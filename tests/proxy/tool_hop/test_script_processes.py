"""What a script starts: filters that finish its output, daemons, commands under `timeout`, and greedy programs."""

import os
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Sidecar, eventually, is_gone

BASH = {
    "TEE": "exec > >(tee /dev/null); seq 20000",
    "LATE": "exec > >(sleep 0.4; cat); seq 3",
    "DAEMON": "setsid sleep 600 & sleep 0.1; echo $!",
    "CHATTY": "echo $$; while sleep 0.05; do echo >&2; echo; done &",
    "NESTED": 'timeout 600 sleep 600 & echo $! > "$(cat)"; wait',
    "ID": "echo id $QWEN_REQUEST_ID",
}
GREEDY = "import sys; print(len(bytearray(int(sys.stdin.read()))))"


@pytest.fixture(scope="module")
def pod():
    commands = {name: ["bash", "-c", code] for name, code in BASH.items()}
    commands |= {"GREEDY": [sys.executable, "-S", "-c", GREEDY], "MISSING": ["/no/such/script"]}
    settings = {f"QWEN_TOOL_{name}_COMMAND": shlex.join(command) for name, command in commands.items()}
    settings |= {f"QWEN_TOOL_{name}_ENVELOPE": "wrap" for name in commands}
    settings |= {f"QWEN_TOOL_{name}_MEMORY_BYTES": "100MB" for name in ("GREEDY", "MISSING")}
    with Sidecar(**settings, QWEN_TOOL_NESTED_TIMEOUT_SECONDS="1", QWEN_TOOL_CHATTY_TIMEOUT_SECONDS="2") as running:
        yield running


def words(answer):
    assert answer.status == 200, answer.body
    return str(answer.json["result"]).split()


def test_output_is_read_to_its_end_after_the_script_has_exited(pod):
    with ThreadPoolExecutor(6) as callers:
        assert {len(words(answer)) for answer in callers.map(pod.post, ["/tools/tee"] * 18)} == {20000}
    assert words(pod.post("/tools/late")) == ["1", "2", "3"]


def test_a_daemon_that_holds_the_output_is_neither_awaited_nor_killed(pod):
    daemon = int(*words(pod.post("/tools/daemon")))
    assert not is_gone(daemon)
    os.kill(daemon, signal.SIGKILL)


def test_a_leftover_that_never_stops_writing_does_not_cost_the_answer(pod):
    assert len(words(pod.post("/tools/chatty"))) == 1


def test_a_command_under_timeout_does_not_outlive_the_deadline(pod, tmp_path):
    assert pod.post("/tools/nested", bytes(tmp_path / "pid")).failure == (504, "timeout")
    eventually(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_a_script_past_its_memory_fails_alone(pod):
    assert words(pod.post("/tools/greedy", b"1000000")) == ["1000000"]
    greedy = pod.post("/tools/greedy", b"200000000")
    assert (greedy.failure, b"MemoryError" in greedy.body) == ((502, "tool_failed"), True)
    assert pod.post("/tools/missing").failure == (502, "unreachable")


def test_a_script_is_told_the_request_id(pod):
    assert words(pod.post("/tools/id", headers={"X-Request-Id": "r-7"})) == ["id", "r-7"]
