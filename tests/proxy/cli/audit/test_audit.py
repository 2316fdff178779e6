import json
import os
import pty
import subprocess
import tracemalloc

import pytest
from click.testing import CliRunner

from proxy.cli.audit import advice, stored, tally
from proxy.cli.audit.command import audit
from shims.faults import ModelReason, Verdict
from tests.harness import SIDECAR, environment, run_command
from tests.shims.apis.replies import CAPTURES, FORMS, cases_for, chat, judge, messages
from tests.shims.apis.replies.markup import qwen_tagged

HEALTHY = {"content": "Hello.", "finish": "stop"}
LEAKED = {"content": qwen_tagged([["shell", {"command": "echo é 日本語"}]]), "finish": "stop"}
CUT = {"calls": [["shell", '{"command": "rm"}']], "finish": "length", "request": {"max_tokens": 35}}


def stream(form, case):
    return b"".join(form.events(case, 7)).decode()


def data(form, case):
    return [line[6:] for line in stream(form, case).split("\n") if line.startswith("data: ")]


SHAPES = {
    "object": lambda form, case: json.loads(form.whole(case)),
    "text": lambda form, case: form.whole(case).decode(),
    "stream": stream,
    "stream-with-crlf": lambda form, case: stream(form, case).replace("\n", "\r\n"),
    "stream-without-blank-lines": lambda form, case: stream(form, case).replace("\n\n", "\n"),
    "stream-with-stray-spaces": lambda form, case: stream(form, case).replace("\n", " \n "),
    "events": lambda form, case: [event.decode() for event in form.events(case, 7)],
    "lines": lambda form, case: stream(form, case).split("\n"),
    "lines-with-ends": lambda form, case: stream(form, case).splitlines(keepends=True),
    "lines-that-are-not-blank": lambda form, case: list(filter(None, stream(form, case).split("\n"))),
    "data": data,
    "objects": lambda form, case: [json.loads(each) for each in data(form, case) if each != "[DONE]"],
}


def entry(case=LEAKED, form=chat, shape="object", **fields):
    return {"request": json.loads(form.request(case)), "response": SHAPES[shape](form, case)} | fields


def line(*arguments, **fields):
    return json.dumps(entry(*arguments, **fields), ensure_ascii=False)


def served_by(case, **names):
    return line(case, response=json.loads(chat.whole(case)) | names)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Audits a log of the given lines or bytes."""
    monkeypatch.chdir(tmp_path)

    def run(log, *options, **settings):
        (tmp_path / "log").write_bytes(log if isinstance(log, bytes) else "\n".join(log).encode())
        return CliRunner().invoke(audit, ["log", *options], env=settings, catch_exceptions=False)

    return run


@pytest.fixture
def report(run):
    return lambda log, *options, **settings: json.loads(run(log, "--json", *options, **settings).stdout)


def reasons(report):
    return {reason for group in report["groups"] for reason in group["reasons"]}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_way_to_store_a_reply_gives_its_verdict(report, form, shape):
    found = report([line(case, form, shape) for case in (HEALTHY, LEAKED, CUT)])
    assert found["verdicts"] == {"valid": 1, "repaired": 1, "invalid": 1}
    assert reasons(found) == {"markup_in_content", "truncated_call"}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_verdicts_are_those_of_the_judge(report, form):
    cases = [{"finish": "stop"} | case for case in cases_for(form)]
    wanted = [judge(case, form, 7) for case in cases]
    log = [json.dumps({"request": form.request(case).decode(), "response": stream(form, case)}) for case in cases]
    found = report(log, QWEN_THINK_TAGS="move", QWEN_CUT_CALL="withhold")
    assert found["verdicts"] == {
        verdict: sum(seen.verdict == verdict for seen in wanted) for verdict in found["verdicts"]
    }
    assert (found["exchanges"], reasons(found)) == (len(cases), {code for seen in wanted for code in seen.faults})


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (line({"calls": [["now", '{"choices": []}']], "finish": "tool_calls"}, messages), "messages"),
        (line(form=FORMS["responses"], response={"error": {"message": "no"}}), "responses"),
        (line(response={"error": {"message": "no"}}, api=" /v1/messages"), "messages"),
    ],
    ids=["by-the-reply", "by-the-request", "by-the-line"],
)
def test_the_api_is_recognised(text, name):
    assert stored.from_line(text.encode(), None).api.name == name


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\n\ufeff").encode(),
        lambda text: ("\n \n  " + text.replace("\n", " \t\n\n ")).encode(),
        lambda text: "\n".join(json.dumps(json.loads(each), indent=2) for each in text.split("\n")).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "joined-files", "blank-lines-and-spaces", "indented"],
)
def test_a_log_is_read_however_it_was_saved(report, save):
    found = report(save(f"{line(HEALTHY)}\n{line(shape='stream')}"))
    assert (found["verdicts"], found["bad_lines"]) == ({"valid": 1, "repaired": 1}, [])


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (line()[:-9], "it is not JSON"),
        ("{", "it is not JSON"),
        ('{"request": {}}', 'it needs a "request" and a "response"'),
        (f"[{line()}]", "it is an array"),
        (line(format=2), "capture format 2"),
        (line(api="embeddings"), "chat, responses, messages"),
        ('{"request": {}, "response": {"data": []}}', "chat, responses, messages"),
    ],
    ids=["cut", "cut-at-once", "no-response", "array", "later-format", "unknown-api", "unknown-shape"],
)
def test_a_bad_line_is_reported_by_its_number_and_the_run_goes_on(run, bad, problem):
    result = run([line(), "", bad, line()], "--json")
    found = json.loads(result.stdout)
    [refused] = found["bad_lines"]
    assert (result.exit_code, found["exchanges"], refused["place"]) == (2, 2, "log:3")
    assert problem in refused["problem"]
    assert f"log:3: {refused['problem']}" in result.stderr


@pytest.mark.parametrize(
    ("log", "settings", "verdict", "status"),
    [
        (line(HEALTHY), {}, "valid", 0),
        (line(), {}, "repaired", 1),
        (line(HEALTHY, status=500), {}, "failed", 1),
        (line(request="not JSON"), {}, "unjudged", 1),
        (line({"content": "<think>Hm.</think>Yes.", "finish": "stop"}), {}, "valid", 0),
        (line({"content": "<think>Hm.</think>Yes.", "finish": "stop"}), {"QWEN_THINK_TAGS": "move"}, "repaired", 1),
    ],
    ids=["valid", "repaired", "http-error", "unjudged", "think-kept", "think-moved"],
)
def test_the_exit_status_follows_the_verdict(run, log, settings, verdict, status):
    result = run([log], **settings)
    assert (result.stdout.split()[:2], result.exit_code) == (["verdict:", f"{verdict}."], status)


@pytest.mark.parametrize(
    ("log", "options", "settings", "problem"),
    [
        ([], [], {}, "exchanges judged: 0"),
        ([line()], ["--line", "5"], {}, "exchanges judged: 0"),
        ([line()], [], {"QWEN_CUT_CALL": "finish"}, "QWEN_CUT_CALL"),
        ([line()], ["--request", "log"], {}, "go together"),
        ([line()], ["missing"], {}, "does not exist"),
    ],
)
def test_a_run_that_judges_nothing_exits_with_2(run, log, options, settings, problem):
    result = run(log, *options, **settings)
    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr


def test_the_table_shows_which_server_version_has_the_faults(run):
    old, new = served_by(HEALTHY, system_fingerprint="v1"), served_by(HEALTHY, system_fingerprint="v2")
    rows = [row.split() for row in run([old, old, new, served_by(LEAKED, system_fingerprint="v2")]).stdout.split("\n")]
    assert rows[:6] == [
        ["model", "system_fingerprint", "replies", "valid", "repaired", "invalid", "failed"],
        ["qwen-served", "v1", "2", "2", "0", "0", "0"],
        ["qwen-served", "v2", "2", "1", "1", "0", "0"],
        [],
        ["model", "system_fingerprint", "reason", "origin", "first", "replies", "share"],
        ["qwen-served", "v2", "markup_in_content", "server", "log:4", "1", "50.0%"],
    ]


@pytest.mark.parametrize(
    ("number", "words"),
    [("2", ["call 0 to shell", "model server", "--tool-call-parser"]), ("3", ["cut off", "at 35 tokens"])],
)
def test_one_exchange_is_explained(run, number, words):
    text = " ".join(run([line(HEALTHY), line(), line(CUT)], "--line", number).stdout.split())
    assert [word for word in words if word not in text] == []


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (line({"finish": "stop", "completion_tokens": 1}), ["empty_reply", "QWEN_MODEL_RETRIES"]),
        (line(HEALTHY | {"completion_tokens": 90}), ["swallowed_call", "84 or more tokens", "(qwen for JSON"]),
        (
            json.dumps({"request": {"messages": [{"role": "developer"}]}, "response": "", "status": 400}),
            ["request_shape"],
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_dead_ends_and_refused_shapes_are_explained(run, entry, words):
    text = " ".join(run([entry], QWEN_MODEL_RETRIES="1").stdout.split())
    assert [word for word in words if word not in text] == []


def test_every_fault_that_shows_in_a_reply_has_advice_of_its_own():
    example = stored.from_line(line().encode(), None)
    reasons = [reason for reason in ModelReason if reason.verdict is not Verdict.FAILED]
    assert len({advice.advise(reason, example).what for reason in [*reasons, ModelReason.TIMEOUT]}) == len(reasons) + 1


@pytest.mark.parametrize("copies", [1, 2], ids=["explanation", "table"])
def test_a_name_is_never_markup_or_a_terminal_escape(run, copies):
    output = run([served_by(LEAKED, model="[red]:dog:[/x]\x1b[2J\n\u202e")] * copies).stdout
    assert r"[red]:dog:[/x]\x1b[2J\n\u202e" in output


@pytest.mark.parametrize("name", ["leak-parser-off.response.json", "leak-parser-off-stream.response.sse"])
def test_a_request_file_and_a_response_file(name):
    request = CAPTURES / f"{name.partition('.')[0]}.request.json"
    result = CliRunner().invoke(audit, ["--json", "--request", str(request), "--response", str(CAPTURES / name)])
    assert [row["reason"] for row in json.loads(result.stdout)["explanation"]] == ["markup_in_content"]


def test_standard_input_is_read_without_progress_in_a_pipe():
    result = run_command("audit", "--json", stdin=f"{line()}\n{line(CUT)}\n".encode("utf-16"))
    assert (json.loads(result.stdout)["verdicts"], result.stderr) == ({"repaired": 1, "invalid": 1}, b"")


def test_a_terminal_shows_progress_through_a_large_log(tmp_path):
    (tmp_path / "log").write_text(f"{line(padding='p' * 2_000_000)}\n" * 3)
    screen, terminal = pty.openpty()
    command = [*SIDECAR, "audit", "--json", tmp_path / "log"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment({"TERM": "xterm"}))
    shown = os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    assert (json.loads(result.stdout)["exchanges"], b"100%" in shown) == (3, True)


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "MAX_GROUPS", 5)

    def peak(count):
        lines = (served_by(LEAKED, system_fingerprint=f"build-{n}", padding="p" * 9999) for n in range(count))
        (tmp_path / "log").write_text("\n".join(lines))
        tracemalloc.start()
        found = json.loads(CliRunner().invoke(audit, ["--json", str(tmp_path / "log")]).stdout)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (found["exchanges"], len(found["groups"])) == (count, 6)
        return most

    assert peak(400) < peak(20) + 1_000_000  # the longer log is 4 MB
