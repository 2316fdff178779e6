"""An API that has moved a route and renamed its fields. Its old caller meets an old replica, and then a new one."""

import json

from proxy.cli.demo.stage import Answer, Stage, ask, error_of

HEADING = "An ordinary API is mid-rollout, and its old caller has not been changed"

ROUTE = """\
  match = "GET /v2/books/search"
  was = "GET /search"
  changes = [
    { rename = "query.q", to = "query.text" },
    { rename = "result.hits[].url", to = "result.hits[].link" },
  ]
"""
CONTRACT = f"""\
format = 3
refusals = [{{ status = 404, body = "^$" }}]

[[version]]
name = "old"

[[version]]
name = "new"

[[version.route]]
{ROUTE}"""
OLD_CALL = "/search?q=tea"
# The one call that each replica knows, and its answer.
REPLICAS = {
    "old": (OLD_CALL, b'{"hits": [{"url": "/a"}]}'),
    "new": ("/v2/books/search?text=tea", b'{"hits": [{"link": "/a"}]}'),
}


class _Fleet:
    """The scene says which replica gets the next call."""

    def __init__(self) -> None:
        self.replica = "old"

    def respond(self, path: str, body: bytes) -> Answer | None:
        known, answer = REPLICAS[self.replica]
        return ("application/json", answer) if path == known else None


def _old_caller(address: str, path: str) -> str | None:
    """Returns what went wrong."""
    status, body = ask(address, path)
    if status != 200:
        return f"HTTP {status}"
    return error_of(lambda body: [hit["url"] for hit in json.loads(body)["hits"]], body, ["/a"])


def show(stage: Stage) -> int:
    fleet, rows = _Fleet(), []
    api = stage.upstream(fleet.respond)
    (contract := stage.folder / "books.toml").write_text(CONTRACT)
    sidecar = stage.sidecar(QWEN_TOOL_BOOKS_URL=f"http://{api}", QWEN_TOOL_BOOKS_CONTRACTS_FILE=contract)
    for name, (call, answer) in REPLICAS.items():
        stage.console.print(f"{name} replicas: GET {call:27}{answer.decode()}")
    stage.console.print(f"The change is stated once:\n{ROUTE}")
    for name in REPLICAS:
        fleet.replica = name
        rows.append(((f"{name} replica",), _old_caller(api, OLD_CALL), _old_caller(sidecar, f"/tools/books{OLD_CALL}")))
    stage.to_try += [f"curl -i 'http://{api}{OLD_CALL}'", f"curl -i 'http://{sidecar}/tools/books{OLD_CALL}'"]
    return stage.compare(("answered by",), [*rows])
