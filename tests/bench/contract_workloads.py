"""Four changes on the rows of a result, and XML elements as JSON, each beside a proxy that does the same by hand."""

import functools
import json

from aiohttp import web

from tests.bench.workload import Rival, Workload

ROW_BYTES = 110
JSON = "application/json"
CHANGES = """changes = [
  { rename = "result.rows[].name", to = "result.rows[].title" },
  { add = "result.rows[].unit", default = "ms" },
  { map = "result.rows[].level", values = { lo = "low", hi = "high" } },
  { remove = "result.rows[].debug", default = false },
]"""
NESTED_CHANGES = CHANGES.replace(
    '{ remove = "result.rows[].debug", default = false }',
    '{ rename = "result.rows[].price", to = "result.rows[].cost.amount" }',
)
OF_ENVELOPES = f'format = 3\nenvelope = true\n[[version]]\nname = "v2.2"\n{CHANGES}'
VERSIONS = 'format = 3\nversion_from = "header:X-Version"\n[[version]]\nname = "old"\n[[version]]\nname = "new"\n'
FLAT, NESTED = VERSIONS + CHANGES, VERSIONS + NESTED_CHANGES
_ROUTE = '[[version.route]]\nmatch = "POST /v2/%s/{id}"\nwas = "POST /v1/%s/{id}"\n'
ROUTES = "refusals = [404]\n" + VERSIONS + "".join(f"{_ROUTE % (n, n)}{NESTED_CHANGES}\n" for n in range(100))


def rows_of(size):
    """As the new version has them, and as the old one does."""
    common = [{"id": 104729 + n, "score": 0.8125, "tags": ["ops", "k8s"]} for n in range(size // ROW_BYTES)]
    levels = [("low", "lo"), ("high", "hi")]
    new = [{"title": f"Update {n}", **row, "level": levels[n % 2][0], "unit": "ms"} for n, row in enumerate(common)]
    old = [{"name": f"Update {n}", **row, "level": levels[n % 2][1], "debug": False} for n, row in enumerate(common)]
    return {"rows": new}, {"rows": old}


def _settings(contract, envelope, path=""):
    def settings(url, folder):
        own = {"URL": f"{url}/tools/search{path}", "ENVELOPE": envelope}
        if contract:
            (folder / "contract.toml").write_text(contract)
            own["CONTRACTS_FILE"] = str(folder / "contract.toml")
        return {f"QWEN_TOOL_SEARCH_{suffix}": value for suffix, value in own.items()}

    return settings


def _workload(name, target, function, written, answer, is_wanted, settings, size, path="", **more):
    @functools.lru_cache(4)  # so that the load's own CPU does not slow the contenders
    def is_right(body):
        return is_wanted(json.loads(body))

    rival = Rival("by hand", target, lambda port, url: ["-m", "tests.bench.by_hand", port, url, function], is_right)
    checks, callers = (written.__eq__, is_right), 8 if size < 10_000 else 2
    request = b'{"query": "rolling updates"}'
    return Workload(
        name, None, f"/tools/search{path}", request, answer, *checks, settings, callers=callers, rivals=(rival,), **more
    )


def _enveloped(name, target, size):
    new, old = rows_of(size)
    written = json.dumps({"schema_version": "v2.2", "state": "completed", "result": new}).encode()

    def is_wanted(answer):
        return (answer["schema_version"], answer["result"]) == ("v2.1", old)

    return _workload(name, target, "envelope", written, written, is_wanted, _settings(OF_ENVELOPES, "expect"), size)


def _by_shape(name, target, size):
    new, old = rows_of(size)
    written = json.dumps(new).encode()
    return _workload(name, target, "bare", written, written, old.__eq__, _settings(FLAT, "none"), size)


def _nested(name, target, contract, headers, path=""):
    new, old = rows_of(1000)
    new = {"rows": [row | {"cost": {"amount": 120}} for row in new["rows"]]}
    old = {"rows": [{key: row[key] for key in row.keys() - {"debug"}} | {"price": 120} for row in old["rows"]]}
    written = json.dumps(new).encode()

    async def answer(request):
        """Below /strict, where only the sidecar goes, the old routes are gone, so it has to move each call."""
        is_refused = request.path.startswith("/tools/search/strict/v1/")
        return web.Response(status=404 if is_refused else 200, body=written, content_type=JSON, headers=headers)

    settings = _settings(contract, "none", "/strict")
    return _workload(name, target, "with_a_nested_rename", written, answer, old.__eq__, settings, 1000, path)


def _relayed(name, target, size, callers):
    written, request = json.dumps(rows_of(size)[0]).encode(), b'{"query": "rolling updates"}'
    settings = _settings(None, "none")
    return Workload(name, target, "/tools/search", request, written, written.__eq__, settings=settings, callers=callers)


def _elements(name, target, size):
    row = '<row id="{}"><title>Update</title><score>0.8125</score><tag>ops</tag><tag>k8s</tag></row>'
    numbers = range(size // len(row))
    written = f"<rows>{''.join(map(row.format, numbers))}</rows>".encode()
    rows = [{"@id": str(n), "title": "Update", "score": "0.8125", "tag": ["ops", "k8s"]} for n in numbers]

    async def answer(request):
        return web.Response(body=written, content_type="application/xml")

    wanted, headers = {"rows": {"row": rows}}, {"X-Qwen-Output-Format": "json"}
    settings = _settings(None, "none")
    return _workload(name, target, "elements", written, answer, wanted.__eq__, settings, size, headers=headers)


WORKLOADS = [
    _relayed("relayed, 1 KB", 1.4, 1000, 8),
    _relayed("relayed, 10 MB", 1.3, 10_000_000, 2),
    _enveloped("four changes in an envelope, 1 KB", 1.5, 1000),
    _enveloped("four changes in an envelope, 1 MB", 1.2, 1_000_000),
    _by_shape("four changes by shape, 1 KB", 1.7, 1000),
    _by_shape("four changes by shape, 100 KB", 1.5, 100_000),
    _nested("with a nested rename, stated, 1 KB", 1.5, NESTED, {"X-Version": "new"}),
    _nested("with a nested rename, by shape, 1 KB", 1.7, NESTED, {}),
    _nested("the same, on one of 100 moved routes", 1.7, ROUTES, {}, "/v1/57/{call}"),
    _elements("XML elements to JSON, 100 KB", 1.0, 100_000),
]
