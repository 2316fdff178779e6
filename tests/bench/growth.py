"""How CPU grows with ten times the input, on every path through `shims`."""

import contextlib
import functools
import gc
import json
import statistics
import time

import shims
from tests.bench.basic_workloads import result_of
from tests.bench.contract_workloads import FLAT, rows_of
from tests.contracts import contract, deliver, source_of
from tests.readers import MEDIA_TYPES
from tests.shims.apis.replies import chat, messages, responses
from tests.shims.apis.replies.driver import Driver
from tests.shims.apis.replies.markup import WRITERS

TARGET = 15
SIZE = 20_000

XML = "<response><status>ok</status><result>%s</result></response>"
CONTRACT = """format = 3
envelope = true
[[version]]
name = "v2.2"
changes = [{ rename = "result.rows[].title", to = "result.rows[].text.title" }]"""
_NEXT = 'format = 3\n[[version]]\nname = "1"\n[[version]]\nname = "2"\nchanges = [%s]'
CASTS = (
    _NEXT % '{ cast = "result.rows[].id", from = "string", to = "number" }, { scale = "result.rows[].score", by = 8 }'
)
GATHER = _NEXT % '{ rename = "result.seen", to = "result.rows[].seen" }'


def _envelope(size):
    return f'{{"state": "ok", "result": {result_of(size).decode()}}}'


def _payload(data, reason="", *reader, **options):
    def work():
        assert [fault.reason.code for fault in shims.translate(data, *reader, **options).faults] == reason.split()

    return work


def _format(name, size):
    body = shims.translate(_envelope(size), name).body
    return _payload(body, "", name, "v2.0", content_type=MEDIA_TYPES[name])


def _through(source, body, **options):
    def work():
        assert deliver(source, body, **options)[1] == []

    assert deliver(source, body, **options)[0] != body
    return work


def _many_versions(size, old, new):
    """A version for each 1,000 bytes of `size`, and a payload of the newest that does not say so."""
    count = size // 1000
    steps = [f'rename = "result.{old(n)}", to = "result.{new(n)}"' for n in range(count)]
    return _through(source_of(contract(*steps)), json.dumps({new(count - 1): 1}))


def _renaming(old, new, body, content_type):
    return _through(source_of(contract(f'rename = "{old}", to = "{new}"')), body, content_type=content_type)


def _reply(reason, api, **case):
    request, events = api.request({}), list(api.events({"finish": "stop"} | case, 16))

    def work():
        exchange = Driver(api.PATH, request)
        for event in events:
            exchange.feed(event)
        exchange.end()
        assert exchange.codes == reason.split(), exchange.faults

    return work


def _text(size):
    return "a < b, and `c` is </d>\n" * (size // 23)


def _arguments(size):
    return {"path": "a", "content": _text(size)}


def _leak(write, api, size):
    return _reply("markup_in_content", api, content=write([("write", _arguments(size))]))


def _call(reason, spell, size, name="write"):
    return _reply(reason, chat, calls=[[name, spell(_arguments(size))]], finish="tool_calls")


PATHS = {
    **{f"format: {name}": functools.partial(_format, name) for name in MEDIA_TYPES},
    "format: XML elements": lambda n: _payload(XML % ('<row id="1"><a>b</a></row>' * (n // 26))),
    "contract: a move in an array": lambda n: _payload(_envelope(n), "", "json", "v2.2", contract=CONTRACT),
    "contract: version by shape": lambda n: _payload(json.dumps(rows_of(n)[0]), contract=FLAT, wrap=True),
    "contract: casts": lambda n: _payload(result_of(n), contract=CASTS, wrap=True),
    "contract: out of each item": lambda n: _payload(result_of(n), contract=GATHER, wrap=True),
    "contract: XML in place": lambda n: _renaming(
        "result.r.x[].a", "result.r.x[].b", "<r>%s</r>" % ("\n  <x><b>1</b><!-- c --></x>" * (n // 28)), "text/xml"
    ),
    "contract: values in a row": lambda n: _renaming("result.a", "result.b", '{"b": 1}' * (n // 8), "application/json"),
    "versions: each renames its own field": lambda n: _many_versions(n, "a{}".format, "b{}".format),
    "versions: all rename one field": lambda n: _many_versions(n, "a{}".format, lambda k: f"a{k + 1}"),
    "format: JSON Lines": lambda n: _payload('{"a": 1}\n' * (n // 9), content_type="application/jsonl", wrap=True),
    "format: mixed content": lambda n: _payload(XML % ("<p>a <b>b</b> c</p>" * (n // 19))),
    "repair: colour codes": lambda n: _payload(_envelope(n).replace("true", "\x1b[1mtrue\x1b[0m"), "log_noise"),
    "repair: unescaped_json": lambda n: _payload(_envelope(n).replace("g u", "g\tu"), "unescaped_json"),
    "repair: a bare &": lambda n: _payload(XML % ("<a>R&D</a>" * (n // 10)), "unescaped_xml"),
    "repair: encoding": lambda n: _payload(_envelope(n).encode("utf-16"), "encoding"),
    "repair: log_noise": lambda n: _payload('{"msg": "a"}\n[x] {y}\n' * (n // 21) + _envelope(n), "log_noise"),
    "repair: field_spelling": lambda n: _payload(_envelope(n).replace("state", "State"), "field_spelling"),
    "repair: unescaped_xml": lambda n: _payload(XML % json.dumps(["a<b&c"] * (n // 9)), "unescaped_xml"),
    "repair: non_finite_number": lambda n: _payload(_envelope(n).replace("true", "NaN"), "non_finite_number"),
    "repair: python_literal": lambda n: _payload(repr(json.loads(_envelope(n))), "python_literal"),
    "repair: double_encoded": lambda n: _payload(json.dumps(_envelope(n)), "double_encoded"),
    "repair: field_dropped": lambda n: _payload(XML % ("<a>1</a><b>2</b>" * (n // 16)), "field_dropped"),
    **{f"dialect: {name}": functools.partial(_leak, write, chat) for name, write in WRITERS.items()},
    "api: responses": functools.partial(_leak, WRITERS["qwen-tagged"], responses),
    "api: messages": functools.partial(_leak, WRITERS["qwen-tagged"], messages),
    "reply: plain text": lambda n: _reply("", chat, content=_text(n)),
    "reply: healthy call": functools.partial(_call, "", json.dumps),
    "reply: argument_syntax": functools.partial(_call, "argument_syntax", repr),
    "reply: truncated_call": functools.partial(_call, "truncated_call", lambda value: json.dumps(value)[:-9]),
    "reply: argument_type": lambda n: _call(
        "argument_type",
        lambda _: json.dumps({"query": "a", "tags": json.dumps(["a longer tag"] * (n // 18))}),
        n,
        "search",
    ),
    "reply: call_in_reasoning": lambda n: _reply(
        "call_in_reasoning", chat, reasoning=WRITERS["qwen-tagged"]([("write", _arguments(n))])
    ),
}


def _cpu_seconds(work):
    """Garbage is collected as in a worker, which does most work of this size: after each job. That is counted."""
    runs, started = 0, time.process_time()
    while (spent := time.process_time() - started) < 0.03:
        work()
        gc.collect()
        runs += 1
    return spent / runs


@contextlib.contextmanager
def _as_a_worker():
    gc.freeze()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        gc.unfreeze()


def measure():
    """By path: the CPU for ten times `SIZE` over the CPU for `SIZE`, as the median of nine pairs of runs.

    The two runs of a pair follow each other, so that both meet the machine at the same speed.
    """
    ratios = {}
    for name, build in PATHS.items():
        small, large = build(SIZE), build(10 * SIZE)
        small()  # it may import what it needs
        with _as_a_worker():
            ratios[name] = statistics.median(_cpu_seconds(large) / _cpu_seconds(small) for _ in range(9))
    return ratios
