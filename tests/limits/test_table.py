"""docs/limits.md says what the code does."""

import pkgutil
import re
from decimal import Decimal
from pathlib import Path

import pytest

from proxy.settings import Settings, ToolSettings

ROOT = Path(__file__).parents[2]
ROWS = re.findall(r"\| ([\d,.]+) ?(\w*) \| `([\w.<>]+)` \|", (ROOT / "docs/limits.md").read_text())
UNITS = {"": 1, "s": 1, "KiB": 1 << 10, "MiB": 1 << 20}
# The offline commands are not on any request's path.
SOURCES = [*ROOT.glob("shims/**/*.py"), *(path for path in ROOT.glob("proxy/**/*.py") if "audit" not in path.parts)]


def value_of(name):
    if name.startswith("QWEN_TOOL_<NAME>_"):
        return getattr(ToolSettings("name"), name.removeprefix("QWEN_TOOL_<NAME>_").lower())
    if name.startswith("QWEN_"):
        return getattr(Settings(), name.removeprefix("QWEN_").lower())
    return pkgutil.resolve_name(":".join(name.rsplit(".", 1)))


@pytest.mark.parametrize(("number", "unit", "name"), ROWS)
def test_a_value_is_the_codes(number, unit, name):
    assert Decimal(number.replace(",", "")) * UNITS[unit] == Decimal(str(value_of(name)))


def test_every_maximum_has_a_row():
    maxima = {
        ".".join([*path.relative_to(ROOT).with_suffix("").parts, name])
        for path in SOURCES
        for name in re.findall(r"(?m)^(MAX_\w+) =", path.read_text())
    }
    assert maxima - {name for *_, name in ROWS} == set()
