"""Which answers the watcher looks at, and what it says of drift."""

import json

import pytest

from proxy.settings.loading import load
from proxy.telemetry.logs import Log
from proxy.telemetry.metrics import Metrics, ToolSeries
from proxy.tool_hop.drift import ANSWERS_A_SECOND, BURST, CALM_BURST, CALM_FROM, MAX_WATCHED_BYTES, Allowance, Watcher

REPLICA = {"upstream": "10.0.0.7:80", "replica": "canary"}


def sampled(allowance, a_second, start, seconds):
    return sum(allowance.take(1, start + n / a_second) for n in range(a_second * seconds)) / seconds


@pytest.mark.parametrize(("a_second", "least", "most"), [(5, 5, 5), (100, 100, 100), (300, 99, 101), (5000, 19, 21)])
def test_up_to_a_hundred_a_second_are_all_taken_and_a_busy_tool_pays_for_fewer(a_second, least, most):
    allowance = Allowance(ANSWERS_A_SECOND, BURST)
    sampled(allowance, a_second, 1000, 5)
    assert least <= sampled(allowance, a_second, 1005, 5) <= most
    sampled(allowance, 100, 1010, 1)
    assert sampled(allowance, 100, 1011, 5) >= 99.5


@pytest.fixture
def metrics():
    return Metrics(load({}))


def watcher_of(metrics, is_mcp=False):
    return Watcher("shop", ToolSeries(metrics, "shop"), Log("info"), is_mcp)


def counted(metrics, kind):
    return metrics.registry.get_sample_value("qwen_tool_shape_changes_total", {"tool": "shop", "kind": kind})


def logged(capfd):
    """What the lines say beside their time, level and event."""
    lines = [json.loads(line) for line in capfd.readouterr().err.splitlines()]
    assert {line["event"] for line in lines} <= {"shape_changed"}
    return [{key: line[key] for key in line.keys() - {"time", "level", "event"}} for line in lines]


def change(watcher, path, old, new):
    for value in [old] * 50 + [new] * 10:
        watcher.learn("GET", path, [value], False, REPLICA)


def test_every_kind_of_drift_has_a_series_from_the_start(metrics):
    watcher_of(metrics)
    assert [counted(metrics, kind) for kind in ("missing", "retyped", "status", "list")] == [0] * 4


def test_a_calm_tool_pays_for_less_of_a_burst_until_one_answer_deviates(metrics, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 1000)
    watcher = watcher_of(metrics)
    for _ in range(50 + CALM_FROM):
        watcher.learn("GET", "/a", [{"a": 1}], False, REPLICA)
    assert sum(watcher.wants(100) for _ in range(1000)) == CALM_BURST
    watcher.learn("GET", "/a", [{"b": 1}], False, REPLICA)
    assert BURST - CALM_BURST - 5 <= sum(watcher.wants(100) for _ in range(1000)) <= BURST


def test_large_answers_use_up_only_their_own_allowance(metrics):
    watcher = watcher_of(metrics)
    sizes = [MAX_WATCHED_BYTES + 1, MAX_WATCHED_BYTES, 1 << 20, 100]
    assert [watcher.wants(size) for size in sizes] == [False, True, False, True]


@pytest.mark.parametrize(
    ("old", "new", "path", "said"),
    [
        ({"ann": {"dose_mg": 1}}, {"ann": {}}, "result.ann.dose_mg", {"kind": "missing", "field": "dose_mg"}),
        ({"Bo Jones": 1}, {}, "result.Bo Jones", {"kind": "missing"}),
        ({"ann.smith": 1}, {}, 'result."ann.smith"', {"kind": "missing"}),
        ({"ann": [1]}, {"ann": ["1"]}, "result.ann[]", {"kind": "retyped"}),
        ([], {}, "result", {"kind": "retyped"}),
    ],
)
def test_the_log_names_only_a_plain_field_and_the_report_has_the_rest(metrics, capfd, old, new, path, said):
    watcher = watcher_of(metrics)
    change(watcher, "/a%2Fb/q7Xw-LmPz_Rk2vTnBfHs9A?key=s3cret", old, new)
    assert logged(capfd) == [{"tool": "shop"} | said | REPLICA]
    assert [(each.route, each.path) for each in watcher.report(None).drift] == [("GET /a%2Fb/*", path)]
    assert counted(metrics, said["kind"]) == 1


def test_a_route_that_has_gone_is_counted_and_logged(metrics, capfd):
    watcher = watcher_of(metrics)
    assert watcher.share_of_4xx is None
    for n, status in enumerate([200] * 45 + [500] * 15 + [410] * 20):
        watcher.saw_status("GET", f"/users/{n}", status, REPLICA)
    assert logged(capfd) == [{"tool": "shop", "kind": "status", "status": 410} | REPLICA]
    assert (counted(metrics, "status"), watcher.share_of_4xx, watcher.drift[0].route) == (1, 0.25, "GET /users/*")


def test_under_mcp_a_route_is_a_name_and_a_status_is_no_drift(metrics):
    watcher = watcher_of(metrics, is_mcp=True)
    for status in [200] * 50 + [404] * 50:
        watcher.saw_status("POST", "", status, REPLICA)
    change(watcher, "files/read", {"a": 1}, {})
    assert ([(each.route, each.kind) for each in watcher.drift], watcher.share_of_4xx) == (
        [("files/read", "missing")],
        0.5,
    )


def test_a_reset_forgets_shapes_and_drift_but_not_the_share_of_4xx(metrics):
    watcher = watcher_of(metrics)
    change(watcher, "/rows", {"a": 1}, {})
    watcher.saw_status("GET", "/rows", 400, REPLICA)
    watcher.reset()
    report = watcher.report("abc")
    assert (report.routes, report.drift, report.contract, watcher.share_of_4xx) == ([], [], "abc", 1)
