"""Rolls random upgrades forward and back. Every call must run once, and with the meaning that its caller gave it."""

import itertools
import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Sidecar, Upstream, call
from tests.proxy.tool_hop.random_upgrades import Upgrade

SEEDS = range(36)
REPLICAS, CALLS_A_STEP, CALLS_AT_ONCE = 3, 6, 4
UPGRADES = {seed: Upgrade.from_seed(seed) for seed in SEEDS}


class Fleet:
    """An upgrade's replicas, behind a balancer. `ran` has what each call was taken to mean, each time that it ran."""

    def __init__(self, upgrade, chance):
        self.upgrade, self.chance, self.turns = upgrade, chance, itertools.count()
        self.balancer = chance.choice(("by connection", "in turn", "at random"))
        self.replicas, self.ran, self._connections = [0] * REPLICAS, defaultdict(list), {}

    def steps(self):
        """Replaces one replica at a time, in a random order: up to the newest version, and down again."""
        newest = len(self.upgrade.versions) - 1
        up = self.chance.choice((range(1, newest + 1), [newest]))
        for version in (*up, *self.chance.choice((range(newest - 1, -1, -1), [0]))):
            for place in self.chance.sample(range(REPLICAS), REPLICAS):
                self.replicas[place] = version
                yield

    def _pick(self, request):
        if self.balancer == "at random":
            return self.chance.choice(self.replicas)
        place = next(self.turns) % REPLICAS
        if self.balancer == "by connection":
            place = self._connections.setdefault(request.connection, place)
        return self.replicas[place]

    def serve(self, request):
        version, manner, refusal = self._pick(request), self.upgrade.manner, (b"", 404)
        for understood in range(version, -1, -1) if manner == "accepting" else [version]:
            for number, operation in enumerate(self.upgrade.versions[understood]):
                if not operation.has_path(request.path):
                    continue
                if operation.method != request.command:
                    refusal = b"", 405
                    continue
                try:
                    is_strict = manner != "lenient"
                    values = operation.values_in(request.path, request.body, request.headers, is_strict=is_strict)
                except ValueError:
                    refusal = b"unknown field or value", 400
                    continue
                self.ran[request.headers["X-Call"]].append((number, values))
                answer = json.dumps({operation.answer: request.headers["X-Call"]})
                return request.reply(answer.encode(), status=operation.status)
        return request.reply(*refusal, content_type="text/plain")


@pytest.fixture(scope="module")
def fleets():
    return {seed: Fleet(upgrade, random.Random(seed)) for seed, upgrade in UPGRADES.items()}


@pytest.fixture(scope="module")
def pod(fleets, tmp_path_factory):
    """One sidecar, with a tool for each upgrade."""

    def serve(request):
        _, seed, rest = request.path.split("/", 2)
        request.path = f"/{rest}"
        fleets[int(seed)].serve(request)

    folder, settings = tmp_path_factory.mktemp("contracts"), {}
    with Upstream() as upstream:
        upstream.script = serve
        for seed, upgrade in UPGRADES.items():
            (contract := folder / f"{seed}.toml").write_text(upgrade.contract)
            tool = {"URL": f"{upstream.url}/{seed}", "CONTRACTS_FILE": contract}
            settings |= {f"QWEN_TOOL_API{seed}_{name}": value for name, value in tool.items()}
        with Sidecar(**settings) as sidecar:
            yield sidecar


@pytest.mark.parametrize("seed", SEEDS)
def test_every_call_runs_once_with_the_meaning_that_its_caller_gave_it(pod, fleets, seed):
    upgrade, fleet, names = UPGRADES[seed], fleets[seed], map(str, itertools.count())

    def random_call():
        reader = upgrade.chance.randrange(len(upgrade.versions))
        return next(names), reader, upgrade.chance.randrange(len(upgrade.versions[0])), upgrade.random_values()

    def check(name, reader, number, values):
        operation = upgrade.versions[reader][number]
        method, target, body, headers = operation.request(values)
        headers |= {"X-Call": name, "X-Qwen-Reader-Version": str(reader)}
        answer = call(pod.address, method, f"/tools/api{seed}{target}", body, headers)
        story = f"{method} {target} {body} of version {reader}, {fleet.balancer}, got {answer.body}\n{upgrade.contract}"
        assert fleet.ran[name] == [(number, values)], story
        assert (answer.status, answer.json) == (operation.status, {operation.answer: name}), story

    # Calls do not wait for a step, so replicas are also replaced between two tries of one call.
    with ThreadPoolExecutor(CALLS_AT_ONCE) as callers:
        calls = []
        for _ in fleet.steps():
            calls += [callers.submit(check, *random_call()) for _ in range(CALLS_A_STEP)]
            calls[-CALLS_AT_ONCE].result()
    for each in calls:
        each.result()
    assert sum(map(len, fleet.ran.values())) == len(calls)
