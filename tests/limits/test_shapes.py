"""What is learned of a tool's answers, just inside each limit on watching them and just past it."""

import itertools
import json
import string

import pytest

from tests.harness import eventually
from tests.limits.bulk import MIB

# Names that no rule takes for ids.
WORDS = [f"{first}a{second}o" for first, second in itertools.product(string.ascii_lowercase, repeat=2)]


class Watched:
    def __init__(self, pod, upstream):
        self.pod, self.upstream = pod, upstream

    def call(self, path, value):
        self.upstream.answer(json.dumps({"status": "ok", "result": value}).encode())
        assert self.pod.get(f"/tools/t/{path}").status == 200

    def routes(self):
        return {each["route"]: each["before"] for each in self.pod.get("/internal/shapes/t").json["routes"]}

    def learn(self, path, value):
        """Only a sample of answers is watched, so this calls until the route is shown. Returns its paths."""
        return eventually(lambda: self.call(path, value) or self.routes().get(f"GET /{path}"))


@pytest.fixture
def watched(sidecar, upstream):
    return Watched(sidecar(QWEN_TOOL_T_URL=upstream.url, QWEN_TOOL_T_ENVELOPE="expect"), upstream)


def test_the_rarest_route_is_forgotten(watched):
    """No place in these paths has so many names that it is taken for an id."""
    paths = ["/".join(each) for each in itertools.product(WORDS[:8], repeat=3)]
    for path in paths[:256]:
        watched.learn(path, 1)
        watched.call(paths[0], 1)  # the oldest route is also the most common
    before = set(watched.routes())
    watched.learn(paths[256], 1)
    [forgotten] = before - set(watched.routes())
    assert (len(before), forgotten == f"GET /{paths[0]}") == (256, False)


def test_paths_of_all_routes(watched):
    shown = [watched.learn(word, {word + key: 1 for key in WORDS[:250]}) for word in WORDS[:33]]
    assert [len(paths) - 1 for paths in shown] == [250] * 32 + [0]


def test_levels_of_an_answer(watched):
    paths = watched.learn("deep", json.loads('{"a":' * 20 + "1" + "}" * 20))
    assert max(path.count(".") for path in paths) == 16


def test_segments_of_a_route(watched):
    for _ in range(20):
        watched.call("/".join(WORDS[:17]), 1)
    watched.learn(path := "/".join(WORDS[:16]), 1)
    assert list(watched.routes()) == [f"GET /{path}"]


@pytest.mark.parametrize(("size", "is_watched"), [(8 * MIB - 99, True), (8 * MIB + 1, False)])
def test_bytes_of_an_answer(watched, size, is_watched):
    """A route's first answer decides which fields are required, so one that lacks `n` shows that it was watched."""
    watched.call("a", {"text": "a" * size})
    assert watched.learn("a", {"text": "a", "n": 1})["result.n"].get("required", False) != is_watched


@pytest.mark.parametrize(
    ("inside", "past"),
    [(WORDS[:256], WORDS[:257]), (["name" + "_name" * 12], ["names" + "_name" * 12])],
    ids=["keys", "characters"],
)
def test_keys_that_are_shown_as_a_star(watched, inside, past):
    assert set(watched.learn("inside", dict.fromkeys(inside, 1))) == {"result", *(f"result.{key}" for key in inside)}
    assert set(watched.learn("past", dict.fromkeys(past, 1))) == {"result", "result.*"}
