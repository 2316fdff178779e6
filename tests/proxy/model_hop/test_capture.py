"""The capture file of a running sidecar, and `audit` reading it."""

import contextlib
import http.client
import json
import stat

from tests.harness import eventually, run_command
from tests.shims.apis.replies import FORMS, chat
from tests.shims.apis.replies.markup import qwen_tagged

HEALTHY = {"content": "Hello.", "finish": "stop"}
LEAKED = {"content": qwen_tagged([["shell", {"command": "echo é"}]]), "finish": "stop"}
CUT = {"calls": [["shell", '{"command": "rm"}']], "finish": "length"}
SSE = "text/event-stream"


def saved(path, count):
    eventually(lambda: path.read_bytes().count(b"\n") >= count)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_nothing_is_written_by_default(sidecar, upstream, tmp_path):
    upstream.answer(chat.whole(LEAKED))
    hop = sidecar(launcher=["env", "-C", tmp_path], QWEN_MODEL_URL=upstream.url, TMPDIR=tmp_path)
    assert hop.post(chat.PATH, chat.request({})).headers["X-Qwen-Verdict"] == "repaired"
    assert list(tmp_path.iterdir()) == []


def test_audit_gives_the_verdicts_that_the_sidecar_gave(sidecar, upstream, tmp_path):
    hop = sidecar(QWEN_MODEL_URL=upstream.url, QWEN_CAPTURE_FILE=(path := tmp_path / "capture.jsonl"))
    faulty = [(chat, b"data: \xff\n\n", SSE), (chat, b"data: {}", "application/json")]
    for form in FORMS.values():
        faulty += [(form, form.whole(case), "application/json") for case in (LEAKED, CUT)]
        faulty += [(form, b"".join(form.events(LEAKED, 9)[:end]), SSE) for end in (None, 4)]
    for form, reply, content_type in [(chat, chat.whole(HEALTHY), "application/json"), *faulty]:
        upstream.answer(reply, content_type=content_type)
        with contextlib.suppress(http.client.IncompleteRead):
            hop.post(form.PATH, form.request({}))

    entries = saved(path, len(faulty))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert {entry["format"] for entry in entries} == {1}
    assert [(e["request"].encode(), e["response"].encode(errors="surrogateescape")) for e in entries] == [
        (form.request({}), reply) for form, reply, _ in faulty
    ]
    report = json.loads(run_command("audit", "--json", path).stdout)
    assert report["verdicts"] == {"repaired": 6, "invalid": 3, "failed": 5}
    for verdict, count in report["verdicts"].items():
        assert hop.metric("qwen_model_replies_total", verdict=verdict) == count
    for reason in ("markup_in_content", "truncated_call", "malformed_stream", "stream_interrupted"):
        audited = sum(group["reasons"].get(reason, {"count": 0})["count"] for group in report["groups"])
        assert hop.metric("qwen_model_faults_total", reason=reason) == audited > 0
    assert hop.metric("qwen_sidecar_buffered_bytes") == 0


def test_the_file_stays_within_its_cap_and_keeps_what_it_held(sidecar, upstream, tmp_path):
    (path := tmp_path / "capture.jsonl").write_text(earlier := json.dumps({"earlier": "e" * 2000}) + "\n")
    hop = sidecar(QWEN_MODEL_URL=upstream.url, QWEN_CAPTURE_FILE=path, QWEN_CAPTURE_MAX_BYTES=8000)
    upstream.answer(chat.whole(LEAKED))
    assert {hop.post(chat.PATH, chat.request({})).status for _ in range(10)} == {200}
    assert len(hop.logged(event="capture_full")) == 1
    assert saved(path, 3)[0] == json.loads(earlier)
    assert path.stat().st_size <= 8000


def test_a_file_that_was_there_becomes_private(sidecar, upstream, tmp_path):
    (path := tmp_path / "capture.jsonl").touch()
    path.chmod(0o666)
    sidecar(QWEN_MODEL_URL=upstream.url, QWEN_CAPTURE_FILE=path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_full_disk_stops_the_capture_and_not_the_replies(sidecar, upstream):
    hop = sidecar(QWEN_MODEL_URL=upstream.url, QWEN_CAPTURE_FILE="/dev/full")
    upstream.answer(chat.whole(LEAKED))
    hop.post(chat.PATH, chat.request({}))
    assert hop.logged(event="capture_stopped")
    assert hop.post(chat.PATH, chat.request({})).headers["X-Qwen-Verdict"] == "repaired"


def test_a_file_that_cannot_be_written_stops_start_up(upstream, tmp_path):
    result = run_command("serve", QWEN_MODEL_URL=upstream.url, QWEN_CAPTURE_FILE=str(tmp_path / "no" / "file"))
    assert (result.returncode, result.stderr.partition(b":")[0]) == (2, b"QWEN_CAPTURE_FILE")
