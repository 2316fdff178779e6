"""A sidecar that restarts on a broken contract."""

import signal

import pytest

from tests.contracts import contract
from tests.harness import eventually, run_command

REFUSED = "qwen_sidecar_contract_refused"
FILES = {
    "contract.toml": contract(['convert = "result.n", with = "steps.py:Twice"', 'rename = "result.a", to = "result.b"'])
    + 'result_schema = "schemas/new.json"\n',
    "steps.py": "class Twice:\n    up = staticmethod(lambda n: n * 2)\n    down = staticmethod(lambda n: n // 2)\n",
    "schemas/new.json": '{"required": ["b"]}',
}


@pytest.fixture
def settings(tmp_path, upstream):
    (tmp_path / "schemas").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    upstream.answer(b'{"b": 1, "n": 4}')
    tool = {"QWEN_TOOL_A_URL": upstream.url, "QWEN_TOOL_A_CONTRACTS_FILE": str(tmp_path / "contract.toml")}
    return tool | {"QWEN_CONTRACT_CODE": "true", "QWEN_STATE_DIR": str(tmp_path / "state")}


def test_the_last_good_files_are_served_until_the_contract_is_mended(sidecar, settings, tmp_path):
    sidecar(**settings).process.kill()
    for name in FILES:
        (tmp_path / name).unlink()
    pod = sidecar(**settings)
    assert (pod.metric(REFUSED), pod.get("/tools/a").json) == (1, {"a": 1, "n": 2})
    assert "contract.toml" in pod.logged(event="contract_refused")[0]["message"]

    for name, text in FILES.items():
        (tmp_path / name).write_text(text.replace("result.a", "result.mended"))
    pod.process.send_signal(signal.SIGHUP)
    eventually(lambda: pod.metric(REFUSED) == 0)
    assert pod.get("/tools/a").json == {"mended": 1, "n": 2}

    pod.process.kill()
    (tmp_path / "schemas/new.json").write_text("{")
    assert sidecar(**settings).get("/tools/a").json == {"mended": 1, "n": 2}


@pytest.mark.parametrize(
    ("command", "more", "damage"),
    [
        ("check", {}, bytes),
        ("serve", {}, lambda kept: kept[:-1]),
        ("serve", {"QWEN_CONTRACT_CODE": "false"}, bytes),
        ("serve", {"QWEN_LOG_LEVEL": "loud"}, bytes),
    ],
    ids=["check", "a damaged copy", "code that is no longer allowed", "another bad setting"],
)
def test_where_no_copy_stands_in(sidecar, settings, tmp_path, command, more, damage):
    sidecar(**settings).process.kill()
    (tmp_path / "contract.toml").write_text("format = ")
    (kept,) = (tmp_path / "state").iterdir()
    kept.write_bytes(damage(kept.read_bytes()))
    ran = run_command(command, **settings | more, QWEN_LISTEN="127.0.0.1:0")
    assert (ran.returncode, b"contract.toml" in ran.stderr) == (2, True)


def test_a_restart_does_not_retire_the_version_that_the_caller_reads(sidecar, settings, tmp_path):
    sidecar(**settings).process.kill()
    (tmp_path / "contract.toml").write_text('format = 3\n[[version]]\nname = "newest"\n')
    for _ in range(2):
        pod = sidecar(**settings)
        assert (pod.metric(REFUSED), pod.get("/tools/a").json) == (1, {"a": 1, "n": 2})
        assert "QWEN_TOOL_A_READER_VERSION" in pod.logged(event="contract_refused")[0]["message"]
        pod.process.kill()

    pod = sidecar(**settings, QWEN_TOOL_A_READER_VERSION="newest")
    assert (pod.metric(REFUSED), pod.get("/tools/a").json) == (0, {"b": 1, "n": 4})


def test_a_restart_takes_an_edit_that_keeps_the_callers_version(sidecar, settings, tmp_path):
    sidecar(**settings).process.kill()
    (tmp_path / "contract.toml").write_text(FILES["contract.toml"].replace("result.a", "result.edited"))
    pod = sidecar(**settings)
    assert (pod.metric(REFUSED), pod.get("/tools/a").json) == (0, {"edited": 1, "n": 2})
