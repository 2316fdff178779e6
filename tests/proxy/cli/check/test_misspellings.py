"""Settings that a sidecar would start with, but that do not do what was meant."""

import pytest

from proxy.cli.check.misspellings import misspellings
from proxy.settings import SettingsError, load

SHOP = {"QWEN_TOOL_SHOP_URL": "http://shop"}


@pytest.mark.parametrize(
    ("variable", "value", "meant"),
    [
        ("QWEN_TOOL_SHOP_MAX_RETRIES", "3", "QWEN_TOOL_SHOP_*"),
        ("QWEN_TOOL_SHOP_READER_MODE", "observe", "QWEN_TOOL_SHOP_*"),
        ("QWEN_TOOL_SHOP_PROB_URL", "http://shop/v", "QWEN_TOOL_SHOP_PROBE_URL"),
        ("QWEN_TOOL_SHOP_SAMPLE_URL", "http://shop/v", "QWEN_TOOL_SHOP_SAMPLE_ROUTE"),
        ("QWEN_TOOL_SHOP_SAMPLE_PATH", "/v", "QWEN_TOOL_SHOP_SAMPLE_ROUTE"),
        ("QWEN_SHOP_RETRIES", "3", "QWEN_TOOL_SHOP_RETRIES"),
        ("QWEN_MODE", "observe", "QWEN_MODEL_MODE"),
        ("QWEN_DRAIN_TIMEOUT", "3", "QWEN_DRAIN_SECONDS"),
        ("qwen_tool_b_url", "http://b", "QWEN_TOOL_B_URL"),
    ],
)
def test_a_slip_is_named_with_what_was_meant(variable, value, meant):
    (line,) = misspellings(load(SHOP | {variable: value}))
    assert line.endswith(f"did you mean {meant}?")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("QWEN_TOOL_SHOP_PROD_URL", "http://prod"),
        ("QWEN_TOOL_SHOP_PROBE_URL", "http://shop/v"),
        ("QWEN_TOOL_SHOP_SCRIPT_OUTPUT_FORMAT", "xml"),
        ("QWEN_BASE_URL", "http://of-another-program"),
    ],
)
def test_a_name_that_is_meant_passes(variable, value):
    assert misspellings(load(SHOP | {variable: value})) == []


def test_a_state_dir_that_cannot_be_a_folder_fails(tmp_path):
    (tmp_path / "file").touch()
    for name in ("file", "file/below"):
        (line,) = misspellings(load({"QWEN_STATE_DIR": str(tmp_path / name)}))
        assert "file is not a folder" in line
    assert load({"QWEN_STATE_DIR": str(tmp_path / "new/below")}).warnings == ()


@pytest.mark.parametrize(
    "more", [{"QWEN_PROXY_LISTEN": "localhost:8080"}, {"QWEN_METRICS_LISTEN": ":8080"}], ids=["the same", "all"]
)
def test_two_listeners_cannot_share_a_port(more):
    with pytest.raises(SettingsError, match="QWEN_LISTEN has that port"):
        load(more)
