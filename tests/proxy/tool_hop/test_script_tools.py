import json
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.harness import Sidecar, environment, eventually, free_port, is_gone

WRAPPER = Path(__file__).parents[3] / "deploy/wrapper/qwen-wrap"
ECHO = "import json, os, sys; print(json.dumps({'state': 'ok', 'result': [sys.argv[1:], dict(os.environ)]}))"
SHELL = {
    "STREAMS": """echo hi > /dev/stderr; printf '{"state": "ok", "result": %s}' "$(cat /dev/stdin)" > /dev/stdout""",
    "DEAF": """echo '{"state": "ok", "result": 1}'""",
    "PARENT": """sleep 600 & echo "{\\"state\\": \\"ok\\", \\"result\\": $!}" """,
    "STUCK": 'sleep 600 & echo $! > "$(cat)"; wait',
    "FAILS": "echo 'no such file' >&2; exit 3",
    "REPORTS": """echo '{"state": "failed", "result": 1}'; exit 1""",
    "KILLED": "kill -9 $$",
    "ENDLESS": "yes",
}
# The arguments of `echo`, and what it prints if the call is not refused.
OPTIONS = {
    "ALONE": ("{input.a}", None),
    "BEFORE_DASHES": ("{input.a}.txt --", None),
    "AFTER_NOTHING": ("{input.empty}-n", None),
    "AFTER_OWN_DASHES": ("{input.dashes} {input.a}", None),
    "AFTER_DASHES": ("-- {input.a}", "-- -o"),
    "INSIDE": ("--top={input.a} x{input.a}", "--top=-o x-o"),
}


@pytest.fixture(scope="module")
def pod():
    settings = {f"QWEN_TOOL_{name}_COMMAND": shlex.join(["sh", "-c", code]) for name, code in SHELL.items()}
    settings |= {
        "QWEN_TOOL_ECHO_COMMAND": shlex.join([sys.executable, "-c", ECHO, "--input={input}", "{input}"]),
        "QWEN_TOOL_MISSING_COMMAND": "/no/such/script",
        "QWEN_TOOL_STUCK_TIMEOUT_SECONDS": "2",
        "QWEN_MAX_BODY_BYTES": "2MiB",
    }
    for name, (arguments, _) in OPTIONS.items():
        settings |= {f"QWEN_TOOL_{name}_COMMAND": f"echo {arguments}", f"QWEN_TOOL_{name}_ENVELOPE": "passthrough"}
    with Sidecar(**settings, QWEN_SCHEMA_VERSION="v2.0") as running:
        yield running


def test_input_is_one_argument_and_no_shell_sees_it(pod):
    text = "a b; $(echo c) 'd' {input}\n"
    arguments, variables = pod.post("/tools/echo", text.encode()).json["result"]
    assert arguments == [f"--input={text}", text]
    assert [name for name in variables if name.startswith(("QWEN_TOOL_", "QWEN_SCHEMA"))] == []
    assert variables["QWEN_OUTPUT_FORMAT"] == "json"


def test_standard_streams_can_be_opened_by_name_and_hold_more_than_a_pipe(pod):
    text = "x" * 2**20
    assert pod.post("/tools/streams", json.dumps(text).encode()).json["result"] == text


def test_a_script_need_not_read_its_input(pod):
    assert pod.post("/tools/deaf", b"x" * 2**20).json["result"] == 1


@pytest.mark.parametrize(
    ("path", "body", "want"),
    [
        ("/tools/echo", b"a\0b", (400, "bad_request")),
        ("/tools/echo", b"x" * 2**21, (413, "request_too_large")),
        ("/tools/echo/more", b"", (400, "bad_request")),
        ("/tools/missing", b"", (502, "unreachable")),
        ("/tools/killed", b"", (502, "tool_failed")),
        ("/tools/endless", b"", (502, "too_large")),
    ],
    ids=["nul", "long argument", "path", "missing", "killed", "endless"],
)
def test_what_goes_wrong_has_its_reason(pod, path, body, want):
    assert pod.post(path, body).failure == want


def test_a_script_runs_on_post_only(pod):
    assert pod.get("/tools/deaf").failure == (405, "bad_request")


def test_a_failing_script_is_quoted_unless_it_wrote_an_envelope(pod):
    said = pod.post("/tools/fails").json["result"]["error"]
    assert (said["message"], said["excerpt"]) == ("the script exited with status 3", "no such file\n")
    answer = pod.post("/tools/reports")
    assert (answer.status, answer.json["status"]) == (502, "failed")


def test_a_grandchild_neither_stalls_the_call_nor_outlives_it(pod):
    grandchild = pod.post("/tools/parent").json["result"]
    eventually(lambda: is_gone(grandchild))


def test_a_time_out_ends_the_whole_process_group(pod, tmp_path):
    assert pod.post("/tools/stuck", bytes(tmp_path / "pid")).failure == (504, "timeout")
    eventually(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_calls_leave_no_descriptors_or_children(pod):
    process = psutil.Process(pod.process.pid)
    assert pod.post("/tools/deaf").status == 200  # the first script opens one descriptor, which stays
    before, workers = process.num_fds(), set(process.children())
    with ThreadPoolExecutor(12) as callers:
        answers = list(callers.map(pod.post, ["/tools/deaf", "/tools/missing", "/tools/endless"] * 12))
    assert [answer.status for answer in answers] == [200, 502, 502] * 12
    eventually(lambda: process.num_fds() <= before and set(process.children()) <= workers)


def test_as_process_1_it_collects_orphans_and_passes_signals_on(sidecar):
    launcher = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("this system does not allow a new PID namespace")
    command = shlex.join(["sh", "-c", SHELL["PARENT"]])
    pod = sidecar(launcher=launcher, QWEN_TOOL_A_COMMAND=command, QWEN_DRAIN_MIN_SECONDS="0")
    (init,) = psutil.Process(pod.process.pid).children()
    assert pod.post("/tools/a").json["state"] == "ok"
    eventually(lambda: len(init.children(recursive=True)) == 1)
    init.terminate()
    assert pod.process.wait(30) == 0


def wrapped(tmp_path, script, url, **settings):
    (tmp_path / "real").mkdir()
    real = tmp_path / "real/analysis.sh"
    real.write_text(f"#!/bin/sh\n{script}\n")
    real.chmod(0o755)
    shutil.copy(WRAPPER, tmp_path / "analysis.sh")
    variables = environment({"QWEN_WRAP_REAL_DIR": str(real.parent), "QWEN_SIDECAR_URL": url, **settings})
    command = [sys.executable, "-I", "-S", tmp_path / "analysis.sh", "a b"]
    return subprocess.run(command, input=b"7", env=variables, capture_output=True, timeout=60)


SCRIPT = """echo note >&2; echo "{\\"state\\": \\"ok\\", \\"result\\": [\\"$1\\", $(cat)]}" """


def test_the_wrapper_prints_what_the_model_server_reads(pod, tmp_path):
    ran = wrapped(tmp_path, SCRIPT, pod.url, QWEN_OUTPUT_FORMAT="xml", http_proxy=f"http://127.0.0.1:{free_port()}")
    want = b'<response><status>ok</status><result>["a b", 7]</result></response>\n'
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, want, b"note\n")


def test_the_wrapper_keeps_a_failures_exit_status(pod, tmp_path):
    ran = wrapped(tmp_path, "echo oops; exit 4", pod.url)
    assert (ran.returncode, json.loads(ran.stdout)["result"]["error"]["excerpt"]) == (4, "oops\n")


def test_without_a_sidecar_the_wrapper_prints_the_original_and_warns(tmp_path):
    ran = wrapped(tmp_path, SCRIPT, f"http://127.0.0.1:{free_port()}")
    assert (ran.returncode, ran.stdout) == (0, b'{"state": "ok", "result": ["a b", 7]}\n')
    assert b"printed as it came" in ran.stderr


@pytest.mark.parametrize("name", OPTIONS)
def test_a_value_does_not_become_an_option(pod, name):
    _, printed = OPTIONS[name]
    answer = pod.post(f"/tools/{name.lower()}", b'{"a": "-o", "empty": "", "dashes": "--"}')
    assert answer.body.decode().strip() == printed if printed else answer.failure == (400, "bad_request")
