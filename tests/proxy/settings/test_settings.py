import socket

import pytest

from proxy.settings import SettingsError, load
from tests.contracts import contract
from tests.harness import run_command


def test_values_are_trimmed_and_keywords_ignore_case():
    given = {"QWEN_OUTPUT_FORMAT": "\ufeff XML\r\n", "QWEN_SCHEMA_VERSION": "2.0", "QWEN_MODEL_MODE": " "}
    settings = load(given | {"QWEN_MAX_BODY_BYTES": "2 MiB", "QWEN_MODEL_URL": "http://[::1]:8000/v1/"})
    assert (settings.output_format, settings.schema_version, settings.model_mode) == ("xml", "v2.0", "repair")
    assert (settings.max_body_bytes, str(settings.model_url)) == (2 << 20, "http://[::1]:8000")


def test_a_tools_name_is_what_stands_before_its_longest_suffix():
    url = "http://tool.example/"
    names = ("A_URL", "A_PROBE_URL", "HEALTH_PROBE_URL", "web-search_URL")
    tools = load({f"QWEN_TOOL_{name}": url for name in names} | {"QWEN_TOOL_URL_INPUT_FORMAT": "xml"}).tools
    assert (sorted(tools), str(tools["a"].probe_url)) == (["a", "health_probe", "url", "web_search"], url)


@pytest.mark.parametrize(
    ("variable", "value", "says", "others"),
    [
        ("QWEN_OUTPUT_FORMAT", "yaml", "allowed: json, xml, protobuf", {}),
        ("QWEN_SCHEMA_VERSION", "v2.2", "allowed: v2.0, v2.1", {}),
        ("QWEN_LISTEN", "8080", "HOST:PORT", {}),
        *(("QWEN_PROXY_LISTEN", each, "a loopback address", {}) for each in (":1", "0.0.0.0:1", "[::]:1", "pod:1")),
        ("QWEN_TOOL_A_URL", "http://localhost:3128", "own QWEN_PROXY_LISTEN", {"QWEN_PROXY_LISTEN": "127.0.0.1:3128"}),
        ("QWEN_STRICT_OUTPUT", "maybe", "true, false", {}),
        ("QWEN_MAX_BODY_BYTES", "0", "above 0", {}),
        ("QWEN_DRAIN_SECONDS", "nan", "a number of seconds", {}),
        ("QWEN_MODEL_URL", "http://127.0.0.1:8000/api", "an origin", {"QWEN_MODEL_LISTEN": ":8001"}),
        ("QWEN_MODEL_URL", "http://localhost:8080", "own QWEN_LISTEN", {}),
        ("QWEN_MODEL_LISTEN", ":8001", "set QWEN_MODEL_URL", {}),
        ("QWEN_CONTRACTS_FILE", "/no/such.toml", "cannot read", {"QWEN_SCHEMA_VERSION": "v2.2"}),
        ("QWEN_TOOL_A_URL", "tool.example/s3cret", "not a URL", {}),
        ("QWEN_TOOL_A_URL", "http://127.0.0.2:9464", "own QWEN_METRICS_LISTEN", {"QWEN_METRICS_LISTEN": ":9464"}),
        ("QWEN_TOOL_A_COMMAND", "run 's3cret", "no closing quotation", {}),
        ("QWEN_TOOL_A_COMMAND", "{input}", "must name the program", {}),
        ("QWEN_TOOL_A_COMMAND", "true", "one of the two", {"QWEN_TOOL_A_URL": "http://tool.example"}),
        ("QWEN_TOOL_A_TIMEOUT_SECONDS", "0", "above 0", {}),
        ("QWEN_TOOL_A_CONCURRENCY", "1.5", "a whole number", {}),
        ("QWEN_TOOL_A_INPUT_FORMAT", "protobuf", "input_message", {}),
        ("QWEN_TOOL_A_HEADERS_FILE", __file__, "line 1 of", {}),
        ("QWEN_TOOL_A_CA_FILE", __file__, "holds no certificate", {}),
    ],
)
def test_a_bad_setting_gets_one_line_that_says_what_is_allowed(variable, value, says, others):
    with pytest.raises(SettingsError) as caught:
        load({variable: value, **others})
    (line,) = caught.value.problems
    assert (line.startswith(f"{variable}: "), says in line, "s3cret" in line) == (True, True, False), line


def test_a_change_of_input_needs_the_tools_version(tmp_path):
    (tmp_path / "c").write_text('format = 1\nversions."v2.2".changes = [{ remove = "input.a" }]')
    with pytest.raises(SettingsError, match="QWEN_TOOL_A_SCHEMA_VERSION: is not set"):
        load({"QWEN_CONTRACTS_FILE": str(tmp_path / "c"), "QWEN_TOOL_A_COMMAND": "true"})


def test_only_a_near_miss_gets_a_warning():
    injected = ("QWEN_PORT", "QWEN_SERVICE_HOST", "QWEN_MODEL_PORT", "QWEN_TOOL_A_PORT_80_TCP_ADDR", "QWEN_API_KEY")
    settings = load(dict.fromkeys((*injected, "QWEN_OUTPUT_FROMAT", "QWEN_TOOL_MY_DB_TIMEOUT_SECOND"), "1"))
    assert [warning.rpartition(" ")[2] for warning in settings.warnings] == [
        "QWEN_OUTPUT_FORMAT?",
        "QWEN_TOOL_MY_DB_TIMEOUT_SECONDS?",
    ]


def test_start_up_stops_with_status_2_and_every_problem():
    ran = run_command(QWEN_OUTPUT_FORMAT="yaml", QWEN_CUT_CALL="close")
    assert ran.returncode == 2
    assert [line.split(b":")[0] for line in ran.stderr.splitlines()] == [b"QWEN_CUT_CALL", b"QWEN_OUTPUT_FORMAT"]


def test_a_port_in_use_is_a_bad_setting():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        ran = run_command("serve", QWEN_LISTEN=address)
    assert (ran.returncode, ran.stderr.decode()) == (
        2,
        f"QWEN_LISTEN: cannot listen on {address}: address already in use\n",
    )


@pytest.mark.parametrize(
    ("text", "settings", "variable"),
    [
        (contract('rename = "query.a", to = "query.b"'), {}, "WRITER_VERSION"),
        (contract('rename = "query.a", to = "query.b", keep = true'), {}, None),
        (contract(), {"READER_VERSION": "2"}, "READER_VERSION"),
        ("format = 1", {"WRITER_VERSION": "v2.1"}, "WRITER_VERSION"),
        ("format = 1", {"ENVELOPE": "none"}, "CONTRACTS_FILE"),
        ("format = 1", {"OUTPUT_FORMAT": "jsonl"}, "OUTPUT_FORMAT"),
    ],
)
def test_a_contract_that_could_not_work_with_a_tools_settings_is_refused(tmp_path, text, settings, variable):
    (tmp_path / "c.toml").write_text(text)
    own = {"URL": "http://a", "CONTRACTS_FILE": str(tmp_path / "c.toml")} | settings
    environment = {f"QWEN_TOOL_A_{suffix}": value for suffix, value in own.items()}
    if variable is None:
        assert load(environment).tools["a"].source.contract
    else:
        with pytest.raises(SettingsError, match=f"^QWEN_TOOL_A_{variable}: "):
            load(environment)
