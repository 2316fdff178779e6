"""The learner raises no alarm on ordinary variety, shows no value, and stays small."""

import base64
import json
import random

import msgspec
import pytest

from shims.json import Raw
from shims.shapes.learning import Shapes, pruned
from shims.shapes.learning.data_keys import looks_like_data
from shims.shapes.learning.routes import MAX_PLACES, MAX_ROUTES


def short(path):
    return path.removeprefix("result").removeprefix(".")


def word(n):
    return "".join(random.Random(n).choices("ghijklmnopqrstuvwxyz", k=7))


class Learner:
    def __init__(self, **options):
        self.shapes, self.drift, self._numbers = Shapes(**options), [], iter(range(10**9))

    def see(self, answer, count, path="", is_untyped=False):
        for _ in range(count):
            n = next(self._numbers)
            segments = (path(n) if callable(path) else path).split("/")[1:]
            found = self.shapes.learn("GET", segments, [answer(n)], is_untyped)
            self.drift += [f"{short(each.path)} {each.kind}" for each in found]
        return self

    @property
    def shown(self):
        return msgspec.json.encode([self.shapes.report(), self.shapes.drift]).decode()


# The answers before and after, and the drift.
# fmt: off
CASES = {
    "a field goes": (lambda n: {"a": 1, "b": 1}, lambda n: {"b": 1}, ["a missing"]),
    "only the topmost path": (lambda n: {"a": {"b": 1, "c": [1]}}, lambda n: {}, ["a missing"]),
    "an object becomes a string": (lambda n: {"a": {"b": 1}}, lambda n: {"a": "x"}, ["a retyped"]),
    "a list gets a wrapper": (lambda n: [{"a": 1}], lambda n: {"items": [{"a": 1}]}, [" retyped"]),
    "the items lose a field": (lambda n: [{"a": 1}] * 99, lambda n: [{"b": 1}] * 99, ["[].a missing"]),
    "half of a mixed fleet": (lambda n: {"a": 1}, lambda n: {"ab"[n % 2]: 1}, ["a missing"]),
    "an optional field's type": (lambda n: {"a": 1} if n % 9 else {}, lambda n: {"a": True}, ["a retyped"]),
    "a null that was always there": (lambda n: {"a": None}, lambda n: {}, ["a missing"]),
    "the members of a map": (lambda n: {str(n): {"a": 1}}, lambda n: {str(n): {"a": ""}}, ["*.a retyped"]),
    "a field beside passing keys": (lambda n: {"total": 1, word(n): "x"}, lambda n: {word(n): "x"}, ["total missing"]),
    "a third of the answers": (lambda n: {"a": 1}, lambda n: {"a": 1} if n % 3 else {}, ["a missing"]),
    "nulls, fractions and new fields": (
        lambda n: {"a": 1, "b": {"c": 1}, "d": None}, lambda n: {"a": Raw(b"0.5"), "b": None, "d": "x", "e": 1}, []),
    "empty lists": (lambda n: {"a": [{"b": 1}]}, lambda n: {"a": []}, []),
    "a field that was once absent": (lambda n: {} if n == 49 else {"a": 1}, lambda n: {}, ["a missing"]),
    "a field that was often absent": (lambda n: {} if n < 6 else {"a": 1}, lambda n: {}, []),
    "a usual field that comes back": (lambda n: {"a": 1} if n % 10 else {}, lambda n: {} if n % 20 else {"a": 1}, []),
    "a rename at a canary": (lambda n: [{"a": 1}], lambda n: [{"a" if n % 20 else "b": 1}], ["[].a missing"]),
    "a new type at a canary": (lambda n: {"a": 1}, lambda n: {"a": 1 if n % 20 else "1"}, ["a retyped"]),
    "a start during a canary": (lambda n: {"a" if n % 10 else "b": 1}, lambda n: {"b": 1}, ["a missing"]),
    "a rare absence beside a known key": (
        lambda n: {"a": 1} | ({} if n % 40 else {"b": 1}), lambda n: {"a" if n % 9 else "b": 1}, []),
    "rare absences beside different keys": (lambda n: {"a": 1}, lambda n: {"a" if n % 9 else word(n): 1}, []),
    "a rare absence beside data": (lambda n: {"a": 1}, lambda n: {"a" if n % 9 else "2024-01-31": 1}, []),
    "a new kind of item among the old": (lambda n: [{"a": 1}], lambda n: [{"a": 1}, {"b": 1}], []),
    "three different odd types": (lambda n: {"a": 1}, lambda n: {"a": {90: "x", 91: [], 92: {}}.get(n, 1)}, []),
    "a map of any values": (lambda n: {str(n): [1, "x"][n % 2]}, lambda n: {str(n): True}, []),
    "a map whose keys turn over slowly": (
        lambda n: {word(n // 4): 1} | ({"ann": 1} if n else {}), lambda n: {word(min(n, 99) // 4): 1}, []),
    "a field of some items": (lambda n: [{"a": 1}, {}], lambda n: [{}], []),
    "a type that was known": (lambda n: {"a": 1 if n else "x"}, lambda n: {"a": "x"}, []),
    "a regular among passing keys": (lambda n: {"ann": 1, word(n): 1}, lambda n: {word(n): 1}, []),
    "the empty key": (lambda n: {"": 1}, lambda n: {}, []),
}
XML_CASES = {
    "one element or several": (lambda n: {"row": {"a": "1"}}, lambda n: {"row": [{"a": "1"}, {"a": "2"}]}, []),
    "no element of a list": (lambda n: {"n": "2", "row": ["1", "2"]}, lambda n: {"n": "0"}, []),
    "an empty element": (lambda n: {"rows": {"row": "1"}}, lambda n: {"rows": ""}, []),
    "a renamed element": (lambda n: {"row": [{"a": "1"}] * 2}, lambda n: {"row": {"b": "1"}}, ["row.a missing"]),
}
# fmt: on


@pytest.mark.parametrize(("before", "after", "drift"), CASES.values(), ids=CASES)
def test_drift_is_told_from_variety(before, after, drift):
    assert Learner().see(before, 80).see(after, 60).drift == drift


@pytest.mark.parametrize(("before", "after", "drift"), XML_CASES.values(), ids=XML_CASES)
def test_drift_in_xml(before, after, drift):
    assert Learner().see(before, 80, is_untyped=True).see(after, 60, is_untyped=True).drift == drift


@pytest.mark.parametrize(("known", "changed", "drift"), [(50, 10, ["a missing"]), (50, 9, []), (44, 30, [])])
def test_it_takes_fifty_answers_to_learn_and_ten_to_be_sure(known, changed, drift):
    assert Learner().see(lambda n: {"a": 1}, known).see(lambda n: {}, changed).drift == drift


@pytest.mark.parametrize(
    ("first", "then", "count"),
    [(lambda n: {"a": 1}, {"b": 1}, 3), (lambda n: {"a": 1}, {"a": ""}, 3), (lambda n: {"ab"[n < 5]: 1}, {"b": 1}, 20)],
    ids=["replaced", "retyped", "usual"],
)
def test_each_rule_takes_its_stated_number_of_answers(first, then, count):
    learner = Learner().see(first, 50).see(lambda n: then, count - 1)
    assert learner.drift == []
    assert len(learner.see(lambda n: then, 1).drift) == len(learner.see(lambda n: then, 30).drift) == 1


@pytest.mark.parametrize(("known", "one_in", "drift"), [(200, 10, 1), (1000, 20, 1), (5000, 100, 1), (60, 20, 0)])
def test_a_canary_that_only_drops_a_field_is_drift_once_chance_cannot_explain_it(known, one_in, drift):
    learner = Learner().see(lambda n: {"a": 1, "b": 1} if n < known or n % one_in else {"b": 1}, known + 40 * one_in)
    assert learner.drift == ["a missing"] * drift


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.03])
def test_fields_that_were_always_rarely_absent_are_no_drift(chance):
    rng = random.Random(1)
    names = [word(n) for n in range(40)]
    assert Learner().see(lambda n: {name: 1 for name in names if not n or rng.random() > chance}, 3000).drift == []


@pytest.mark.parametrize(
    ("formats", "drift"),
    [
        (["json"] * 50 + ["xml", "json"] * 30, 1),
        (["xml"] * 50 + ["json"] * 3, 1),
        (["json"] * 50 + ["html"] * 2, 0),
        (["json"] * 49 + ["html"] * 30, 0),
        (["html"] * 50 + ["other"] * 30, 0),
    ],
)
def test_a_route_of_one_data_format_drifts_once_when_three_answers_have_another(formats, drift):
    shapes = Shapes()
    assert sum(len(shapes.learn_format("GET", ["a"], None, name)) for name in formats) == drift


def test_a_canary_is_enough_to_give_the_shape_after():
    (route,) = Learner().see(lambda n: {"a" if n < 50 or n % 25 else "b": 1}, 130).shapes.report()
    assert ([*map(short, route.before)], [*map(short, route.after)]) == (["", "a"], ["", "b"])


@pytest.mark.parametrize("seed", range(20))
def test_a_healthy_api_with_optional_fields_unions_and_maps_raises_nothing(seed):
    rng = random.Random(seed)
    chances = {word(n): rng.choice([0.01, 0.1, 0.5, 0.8, 0.9, 0.97, 0.99, 1]) for n in range(8)}

    def answer(n):
        union = rng.choice([{"text": "a"}, {"url": "a", "size": 1}, {"parts": [{"n": 1}]}])
        return {
            "optional": {name: 1 for name, chance in chances.items() if chance > 0.05 and rng.random() < chance},
            "rare": {name: 1 for name, chance in chances.items() if rng.random() < chance / 5},
            "union": union,
            "events": [rng.choice([union, {"ping": True}]) for _ in range(rng.randrange(4))],
            "scalar": rng.choice([1, "a", None, [1]]),
            "by_user": {word(rng.randrange(500)): {"n": 1} for _ in range(rng.randrange(4))},
            "by_day": {f"2024-01-{n // 20:02}": 1},
        }

    assert Learner().see(answer, 400).drift == []


# The path, its statuses in runs, and how many calls it takes to confirm drift, if any do.
STATUSES = {
    **{str(gone): ("users/7", [(200, 50), (gone, 1), (200, 99), (gone, 9)], 152) for gone in (405, 410, 501)},
    "gone from the start": ("rows", [(200, 49), (410, 99)], None),
    "not found": ("rows", [(200, 50), (404, 30)], 70),
    "not found, with an id": ("users/7", [(200, 50), (404, 99)], None),
    "not found, but not in a row": ("rows", [(200, 50), (404, 19), (200, 1), (404, 19)], None),
    "not found, with too few successes": ("rows", [(200, 49), (500, 9), (404, 99)], None),
    "other errors": ("rows", [(200, 50), (400, 30), (429, 30), (503, 30)], None),
}


@pytest.mark.parametrize(("path", "runs", "calls"), STATUSES.values(), ids=STATUSES)
def test_a_route_that_has_gone_is_drift_once(path, runs, calls):
    shapes, statuses = Shapes(), [status for status, count in runs for _ in range(count)]
    confirmed = [n for n, status in enumerate(statuses, 1) if shapes.learn_status("GET", path.split("/"), status)]
    assert confirmed == ([calls] if calls else [])


def test_countless_rare_routes_do_not_push_out_a_learned_one():
    shapes = Shapes()
    for path, status in [("rows", 200)] * 50 + [(word(n), 404) for n in range(3 * MAX_ROUTES)] + [("rows", 410)] * 3:
        shapes.learn_status("GET", [path], status)
    assert [(each.route, each.kind) for each in shapes.drift] == [("GET /rows", "status")]


def test_the_shapes_before_and_after_hold_nothing_of_each_other():
    old, new = {"old_name": 1, "flaky": 1}, {"newName": 1, "flaky": 1}
    learner = Learner().see(lambda n: old, 60).see(lambda n: {"old_name": 1}, 2).see(lambda n: old | {"late": 1}, 30)
    (route,) = learner.see(lambda n: new if n % 3 else old, 40).shapes.report()
    assert [*map(short, route.before)] == ["", "old_name", "flaky", "late"]
    assert [*map(short, route.after)] == ["", "newName", "flaky"]


def test_a_second_drift_gives_a_new_shape_after():
    learner = Learner().see(lambda n: {"a": 1, "b": 1}, 50).see(lambda n: {"A": 1, "b": 1}, 30)
    (route,) = learner.see(lambda n: {"A": 1, "B": 1}, 30).shapes.report()
    assert (learner.drift, [*map(short, route.after)]) == (["a missing", "b missing"], ["", "A", "B"])


@pytest.mark.parametrize("path", [lambda n: f"/users/{word(n)}", lambda n: f"/repos/{word(n)}/{word(-n)}x/issues"])
def test_segments_that_keep_being_new_are_one_route(path):
    learner = Learner().see(lambda n: {"me": 1}, 60, "/users/me").see(lambda n: {"a": 1, "b": 1}, 100, path)
    learner.see(lambda n: {"me": 1}, 30, "/users/me").see(lambda n: {"b": 1}, 10, path)
    assert learner.drift == ["a missing"]
    assert [route.route for route in learner.shapes.report()][1] in ("GET /users/*", "GET /repos/*/*/issues")


def test_many_routes_that_answer_differently_stay_apart():
    learner = Learner().see(lambda n: {"ok": True, word(n % 40): 1}, 40 * 50, lambda n: f"/{word(n % 40)}")
    assert learner.see(lambda n: {"ok": True}, 10, f"/{word(7)}").drift == [f"{word(7)} missing"]


def test_names_of_tools_never_collapse():
    learner = Learner(has_paths=False).see(lambda n: {"a": 1}, 30 * 10, lambda n: f"/tool_{n % 30:05}")
    assert [route.route for route in learner.shapes.report()] == [f"tool_{n:05}" for n in range(30)]


@pytest.mark.parametrize("count", [1, 12, 29, 31, 200])
def test_keys_and_segments_that_are_data_are_never_shown(count):
    learner = Learner().see(lambda n: {"by": {f"secret{word(n // 2)}": 1, f"secret{word(-n)}": 1}}, count)
    learner.see(lambda n: {"secret@example.com": "secret"}, count, lambda n: f"/users/secret{word(n)}")
    assert "secret" not in learner.shown


def test_memory_is_bounded_whatever_comes():
    def answer(n):
        return {word(n * 300 + key): {word(-key): [1]} for key in range(40)}

    learner = Learner().see(answer, 2 * MAX_ROUTES, lambda n: f"/{word(n)}" * (n % 20))
    routes = learner.shapes._routes.values()
    assert len(routes) <= MAX_ROUTES
    assert sum(len(list(route.before.tree())) - 1 for route in routes) <= MAX_PLACES
    assert learner.see(lambda n: {"a": 1}, 50, "/real").see(lambda n: {}, 10, "/real").drift == ["a missing"]


def test_a_large_answer_is_read_in_part_and_keeps_its_shape():
    value = pruned(Raw(json.dumps({"text": "x" * 99_999, "rows": [{"n": n} for n in range(9_999)], "n": 1}).encode()))
    assert (value["text"], value["n"], len(value["rows"]), value["rows"][-1]["n"] > 9_000) == ("text", 1, 32, True)


@pytest.mark.parametrize(
    "key",
    ["7", "-1.5", "2024-01-31", "2024Q1", "10.0.0.7", "fe80::1", "a@b.c", "https://a", "cus_NffrFeUfNV2Hib", "x" * 65],
)
def test_data_is_told_by_its_look(key):
    assert looks_like_data(key)


@pytest.mark.parametrize(
    "key",
    ["id", "sha256", "iso8601", "v1beta1", "@type", "$ref", "2fa", "名前", "dc:title", "maxItemsPerPageOfAList", "_"],
)
def test_names_are_not_taken_for_data(key):
    assert not looks_like_data(key)


@pytest.mark.parametrize(
    "key", ["is_a_to_do_list", "X-Amz-Id-2-Of-It", "getHTTPSProxyURLs", "k8s_v1beta1_s3a_path", "AWS_S3_KMS_KEY_ID"]
)
def test_names_of_short_words_are_not_taken_for_tokens(key):
    assert not looks_like_data(key)


def test_nearly_all_random_tokens_of_128_bits_are_data():
    rng = random.Random(1)
    tokens = [base64.urlsafe_b64encode(rng.randbytes(16)).decode().rstrip("=") for _ in range(2000)]
    assert sum(map(looks_like_data, tokens)) > 0.98 * len(tokens)
