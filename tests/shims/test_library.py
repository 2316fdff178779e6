import subprocess
import sys
from decimal import Decimal

import pytest

import shims
from tests.harness import environment
from tests.readers import READERS, read
from tests.strategies import spelled


def python(code, **settings):
    return subprocess.run(
        [sys.executable, "-c", code], env=environment(settings), capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize("reader", READERS, ids=str)
def test_what_a_tool_emits_is_parsed_back(reader):
    code = "import shims; shims.emit({'status': 'ok', 'result': {'é': 2**70}})"
    printed = python(code, QWEN_OUTPUT_FORMAT=f" {reader[0].upper()}", QWEN_SCHEMA_VERSION=reader[1], LC_ALL="C")
    assert read(printed, *reader) == ("ok", spelled(f'{{"é": {2**70}}}'))
    parsed = shims.parse_tool_output(printed)
    assert (parsed["status"], parsed["state"], parsed["result"]) == ("ok", "ok", {"é": 2**70})


def test_numbers_can_be_parsed_exactly():
    text = f'{{"status": "ok", "result": [1.10, -1{"0" * 5000}]}}'
    assert shims.parse_tool_output(text, parse_float=Decimal)["result"] == [Decimal("1.10"), -(10**5000)]


def test_unreadable_output_raises_with_its_reason():
    with pytest.raises(shims.ToolResponseError) as caught:
        shims.parse_tool_output(b'{"status": "\x12')
    assert caught.value.reason == "invalid_json"


@pytest.mark.parametrize(("arguments", "allowed"), [(["yaml"], "json, xml, protobuf"), (["xml", "v9"], "v2.0, v2.1")])
def test_a_bad_argument_names_what_is_allowed(arguments, allowed):
    with pytest.raises(ValueError, match=allowed):
        shims.translate(b"{}", *arguments)


def test_large_libraries_load_only_when_used():
    code = """import shims, sys
shims.translate('{"state": "ok", "result": 1}', "xml", "v2.0")
print([name for name in ("lxml", "google.protobuf", "jsonschema_rs", "aiohttp") if name in sys.modules])"""
    assert python(code) == b"[]\n"
