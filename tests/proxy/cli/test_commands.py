import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.contracts import contract
from tests.harness import SIDECAR, call, environment, free_port, run_command
from tests.proxy.cli.in_process import run_here

OLD = '{"status": "ok", "result": {"a": 1.10}}'
XML = b'<response><status>ok</status><result>{"a": 1.10}</result></response>'
TO_XML = ("convert", "--to", "xml", "--to-version", "v2.0")


def test_convert_reads_standard_input_and_takes_its_defaults_from_the_environment():
    ran = run_command("convert", stdin=OLD.encode(), QWEN_OUTPUT_FORMAT="xml", QWEN_SCHEMA_VERSION="v2.0")
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, XML + b"\n", b"")


def test_convert_writes_and_reads_protobuf_files(tmp_path):
    run_here("convert", "--to", "protobuf", "-o", tmp_path / "a.pb", stdin=OLD.encode())
    assert run_here(*TO_XML, "--strict", tmp_path / "a.pb").stdout == XML + b"\n"
    twice = run_command("convert", "--to", "protobuf", tmp_path / "a.pb", tmp_path / "a.pb").stdout
    assert twice == (bytes([len(once := (tmp_path / "a.pb").read_bytes())]) + once) * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_convert_goes_on_after_a_bad_line_and_names_it(tmp_path, encoding):
    (tmp_path / "a.jsonl").write_bytes(f"{OLD}\r\n\r\n{OLD[:9]}\r\n {OLD} ".encode(encoding))
    ran = run_here(*TO_XML, tmp_path / "a.jsonl")
    first, error, last = ran.stdout.splitlines()
    assert (ran.returncode, first, last, b'"code":"invalid_json"' in error) == (1, XML, XML, True)
    assert ran.stderr.decode().startswith(f"{tmp_path}/a.jsonl:3: invalid: invalid_json")


def test_convert_does_not_overwrite_its_input(tmp_path):
    (tmp_path / "a").write_text(OLD)
    assert (run_here("convert", tmp_path / "a", "-o", tmp_path / "a").returncode, (tmp_path / "a").read_text()) == (
        2,
        OLD,
    )


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ('{ remove = "result.a" }', "result.a has no place"),
        ('{ map = "result.a", values = [[5, 1.10], [1.10, 1.10]], back = [[1.10, 5]] }', "restore result.a"),
    ],
)
def test_check_reports_what_would_be_lost(tmp_path, change, lost):
    (tmp_path / "old.json").write_text(OLD)
    (tmp_path / "c").write_text(f'format = 1\nversions."v2.2".changes = [{change}]')
    settings = {"QWEN_CONTRACTS_FILE": str(tmp_path / "c")}
    ran = run_here("check", "--json", tmp_path / "old.json", **settings)
    faulty = [row for row in json.loads(ran.stdout)["results"] if row["faults"]]
    assert (ran.returncode, [row["version"] for row in faulty]) == (1, ["v2.2"] * 3)
    assert lost in faulty[0]["faults"][0]["message"]
    assert run_here("check", "--allow-loss", tmp_path / "old.json", **settings).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "settings", "status"),
    [
        ((), {}, 0),
        ((), {"QWEN_OUTPUT_FORMAT": "yaml"}, 2),
        ((), {"QWEN_TOOL_A_COMMAND": "/no/such"}, 1),
        (["--live"], {}, 2),
    ],
)
def test_checks_exit_status_and_json_agree(arguments, settings, status):
    ran = run_here("check", "--json", *arguments, **settings)
    assert (ran.returncode, json.loads(ran.stdout)["ok"]) == (status, status == 0)


def test_check_live_calls_each_tool_once_and_fails_on_a_dead_one(upstream):
    upstream.answer(XML)
    settings = {
        "QWEN_TOOL_A_URL": upstream.url,
        "QWEN_TOOL_A_ENVELOPE": "expect",
        "QWEN_TOOL_B_COMMAND": shlex.join(["printf", f"hi\n{OLD}"]),
    }
    settings |= {f"QWEN_TOOL_{name}_SAMPLE_INPUT": '{"q": 1}' for name in "ABC"}
    ran = run_command("check", "--live", **settings)
    assert (ran.returncode, [request.body for request in upstream.requests]) == (0, [b'{"q": 1}'])
    assert re.search(rb"a +live +xml v2.0 +v2.1 +ok +ok +ok.*\nb +live +json v2.0 +v2.0 +log_noise", ran.stdout)
    ran = run_command("check", "--live", **settings, QWEN_TOOL_C_URL=f"http://127.0.0.1:{free_port()}")
    assert (ran.returncode, b"c, live: unreachable" in ran.stdout) == (1, True)


def test_the_demo_shows_errors_without_the_sidecar_and_none_with_it():
    command = [*SIDECAR, "demo", "--keep"]
    with subprocess.Popen(
        command, env=environment({"QWEN_LISTEN": "unused"}), stdout=subprocess.PIPE, text=True
    ) as demo:
        printed = ""
        while "curl -s" not in printed and (line := demo.stdout.readline()):
            printed += line
        address = re.search(r"http://(\S+)/tools/protobuf", printed)[1]
        assert call(address, "POST", "/tools/old_xml").json["state"] == "completed"
        threads = {int(each.name) for each in Path(f"/proc/{demo.pid}/task").glob("*")}
        os.kill(min(threads - {demo.pid}, default=demo.pid), signal.SIGTERM)  # the kernel may choose any of them
        try:
            assert demo.wait(30) == 0
        finally:
            demo.kill()
    shown = re.search(r"```text\n(.*?)```", (Path(__file__).parents[3] / "README.md").read_text(), re.DOTALL)[1]
    assert printed.split()[: len(shown.split())] == shown.split()
    assert "8 calls: 6 without the sidecar, 0 with it" in printed
    assert 'finish_reason=tool_calls, calls: weather({"city":"Hangzhou"})' in printed
    assert 'qwen_tool_parse_errors_total{reason="invalid_json",tool="broken"} 1.0' in printed
    with pytest.raises(ConnectionError):
        call(address, "GET", "/healthz")


RENAME = contract('rename = "result.rows[].a", to = "result.rows[].b"')


def test_convert_takes_a_bare_file_between_a_contracts_own_versions(tmp_path):
    (tmp_path / "c.toml").write_text(RENAME + '[[version.route]]\nmatch = "/same"\ninherit = false')
    (tmp_path / "a.xml").write_text("<rows><a>1</a></rows>")
    options = "convert", "--contracts", tmp_path / "c.toml", "--bare", "--to-version", "2"
    assert run_here(*options, stdin=b'{"rows": [{"a": 1.0}]}').stdout == b'{"rows":[{"b":1.0}]}\n'
    assert run_here(*options, "--route", "GET /same", stdin=b'{"rows": [{"a": 1}]}').stdout == b'{"rows": [{"a": 1}]}\n'
    assert run_here(*options, tmp_path / "a.xml").stdout == b"<rows><b>1</b></rows>\n"
    assert run_here(*options, stdin=b"starting").returncode == 1


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        (RENAME, 0, "Passed."),
        (RENAME.replace("rows", "row"), 1, "change 1 (rename result.row[].a) touches nothing"),
        (contract('scale = "result.rows[].b", by = 10'), 0, "1 and 2 cannot be told apart"),
    ],
)
def test_check_holds_a_contract_against_its_samples(tmp_path, text, status, said):
    (tmp_path / "c.toml").write_text(text + 'samples = ["new.json"]')
    (tmp_path / "new.json").write_text('{"rows": [{"b": 1}]}')
    ran = run_here("check", QWEN_TOOL_A_ENVELOPE="none", QWEN_TOOL_A_CONTRACTS_FILE=str(tmp_path / "c.toml"))
    assert (ran.returncode, said in (ran.stdout + ran.stderr).decode()) == (status, True)


def test_status_shows_each_tools_share_of_4xx(sidecar, upstream):
    pod = sidecar(QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_B_URL=upstream.url)
    for status in (200, 404, 200, 200):
        upstream.answer(b"{}", status=status)
        pod.get("/tools/a")
    rows = run_command("status", QWEN_LISTEN=pod.address).stdout.decode().splitlines()[1:]
    assert [(row.split()[0], row.split()[-2]) for row in rows] == [("TOOL", "4XX"), ("a", "25%"), ("b", "-")]


def test_check_live_fails_on_an_ordinary_apis_answer_that_does_not_parse(upstream):
    upstream.answer(b'{"rows": [')
    ran = run_here("check", "--live", QWEN_TOOL_A_URL=upstream.url, QWEN_TOOL_A_SAMPLE_ROUTE="GET /rows")
    assert (ran.returncode, b"invalid_json" in ran.stdout) == (1, True)


@pytest.mark.parametrize(("command", "body"), [("status", b"{}"), ("drain", b"[]"), ("probe", b"ok")])
def test_another_program_on_the_sidecars_port_is_named(upstream, command, body):
    upstream.answer(body)
    ran = run_command(command, QWEN_LISTEN=f"127.0.0.1:{upstream.port}")
    assert (ran.returncode, b"is no sidecar" in ran.stderr) == (1, True)
