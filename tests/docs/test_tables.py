"""The docs' tables say what the code does."""

import re
from pathlib import Path

import pytest

from proxy.settings import Settings, ToolSettings
from proxy.settings.loading import described
from shims.faults import ModelReason, ToolReason, Verdict
from tests.contracts import contract, deliver, source_of
from tests.strategies import spelled

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def rows(page):
    """The cells of each table row that starts with code, by that code."""
    lines = re.findall(r"^\| `(\w+)` \|(.*)\|$", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return {name: [cell.strip() for cell in cells.split("|")] for name, cells in lines}


def test_settings_and_their_defaults():
    fields = described(Settings, "QWEN_") | described(ToolSettings)
    documented = {name: cells[0].strip("`") or None for name, cells in rows("configuration.md").items()}
    assert documented == {name: field.metadata["default"] for name, field in fields.items()}


@pytest.mark.parametrize(("page", "reasons"), [("faults.md", ToolReason), ("model-hop.md", ModelReason)])
def test_reasons_with_their_verdicts_and_origins(page, reasons):
    documented = {name: cells[:2] for name, cells in rows(page).items() if cells[0] in list(Verdict)}
    assert documented == {reason.code: [reason.verdict, reason.origin] for reason in reasons}


def test_the_status_of_each_failure():
    documented = {name: int(cells[2]) for name, cells in rows("faults.md").items() if cells[2:3] and cells[2]}
    assert documented == {reason.code: reason.status for reason in ToolReason if reason.verdict != Verdict.REPAIRED}


def test_metrics_and_their_labels(sidecar, upstream, tmp_path):
    (file := tmp_path / "a.toml").write_text(contract('rename = "result.a", to = "result.b"'))
    pod = sidecar(QWEN_MODEL_URL=upstream.url, QWEN_TOOL_B_URL=upstream.url, QWEN_TOOL_B_CONTRACTS_FILE=file)
    pod.post("/translate/a", b'{"status": "ok", "result": 1}')
    served = re.findall(
        r"^(qwen_\w+?)(?:_bucket|_sum|_count)?(?:\{(.*)\})? ", pod.get("/metrics").body.decode(), re.MULTILINE
    )
    labels = {name: set(re.findall(r'(\w+)="', pairs)) - {"le"} for name, pairs in served}
    assert {name: set(re.findall(r"\w+", cells[0])) for name, cells in rows("metrics.md").items()} == labels


def test_the_librarys_example_runs(capfd):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.DOTALL)[1], {})
    assert '"result":{"value": 42}' in capfd.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert target.exists(), path
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


CHANGES = re.findall(
    r"^\| `(\w+ = .*)` \| `(.*)` \| `(.*)` \|$", (ROOT / "docs/contracts.md").read_text(), re.MULTILINE
)


@pytest.mark.parametrize(("change", "before", "after"), CHANGES)
def test_the_table_of_changes(change, before, after):
    source = source_of(contract(change, head='version_from = "header:V"'))
    assert spelled(deliver(source, before, 2, stated="1")[0]) == spelled(after)
    assert spelled(deliver(source, after, 1, stated="2")[0]) == spelled(before)
