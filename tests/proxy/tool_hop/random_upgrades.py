"""Random upgrades of a random API: each version's way to write and read a call, and the contract between them.

A call's *meaning* is its operation and its values. Each version spells a meaning in its own way, with none of the
project's code. So a replica can say what it took a call to mean, and a test can compare that with what was meant.
"""

import json
import random
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, unquote, urlencode

import tomlkit

# How replicas treat another version's call. These are the contract's three ways to be safe on a mixed fleet.
MANNERS = ("strict", "lenient", "accepting")
TEXTS = ("plain", "a/b", "two words", "通义", "50%", "a&b=c", "1+1", "?#", 'say "hi"', "007")
REFUSALS = [405, {"status": 404, "body": "^$"}, {"status": 400, "body": "^unknown"}]


@dataclass(frozen=True)
class Spelling:
    """Where one value of a call goes, and how it is written."""

    place: str  # path, query, input or header
    name: str  # with a dot where it is nested
    words: tuple[str, ...] = ()  # of a choice, whose meaning is its place among them
    unit: int = 0  # of an amount
    is_parsed: bool = False  # an amount as a JSON number, or tags as a list. Otherwise either is text

    @property
    def path(self):
        return f"{self.place}.{self.name}"

    def write(self, meant):
        if self.words:
            return self.words[meant]
        if self.unit:
            return meant * self.unit if self.is_parsed else str(meant * self.unit)
        return ",".join(meant) if isinstance(meant, list) and not self.is_parsed else meant

    def read(self, slot, written):
        """Raises `ValueError` for a type or a word that it does not know."""
        if isinstance(written, str) == self.is_parsed:
            raise ValueError
        if self.words:
            return self.words.index(written)
        if self.unit:
            return float(written) / self.unit
        return written.split(",") if slot == "tags" and not self.is_parsed else written


@dataclass(frozen=True)
class Operation:
    """One operation in one version."""

    method: str
    prefix: str
    noun: str
    slots: dict[str, Spelling]
    answer: str = "done"  # the name of its answer's one field
    status: int = 200

    @property
    def pattern(self):
        item = self.slots["item"]
        return f"{self.method} /{self.prefix}/{self.noun}" + ("/{item}" if item.place == "path" else "?item={item}")

    def request(self, values):
        """The method, target, body and headers."""
        places = {"path": {}, "query": {}, "input": {}, "header": {}}
        for slot, meant in values.items():
            *outer, name = self.slots[slot].name.split(".")
            holder = places[self.slots[slot].place]
            (holder.setdefault(outer[0], {}) if outer else holder)[name] = self.slots[slot].write(meant)
        path = "/".join([self.prefix, self.noun, *(quote(each, safe="") for each in places["path"].values())])
        body = None if self.method == "GET" else json.dumps(places["input"])
        headers = places["header"] | ({"Content-Type": "application/json"} if body else {})
        return self.method, f"/{path}?{urlencode(places['query'])}", body, headers

    def has_path(self, target):
        _, *segments = target.partition("?")[0].split("/")
        return segments[:2] == [self.prefix, self.noun] and len(segments) == 2 + (self.slots["item"].place == "path")

    def values_in(self, target, body, headers, *, is_strict):
        """Raises `ValueError` where a replica would refuse the call."""
        path, _, query = target.partition("?")
        found = {f"query.{name}": value for name, value in parse_qsl(query)} | _leaves(
            "input", json.loads(body or "{}")
        )
        if is_strict and found.keys() - {each.path for each in self.slots.values()}:
            raise ValueError
        found |= {f"header.{name.lower()}": value for name, value in headers.items()}
        found["path.item"] = unquote(path.rpartition("/")[2])
        return {slot: each.read(slot, found[each.path]) for slot, each in self.slots.items() if each.path in found}


def _leaves(path, value):
    if not isinstance(value, dict):
        return {path: value}
    return {name: leaf for key, member in value.items() for name, leaf in _leaves(f"{path}.{key}", member).items()}


@dataclass
class Upgrade:
    """`versions` has each version's operations, in the same order. A version's name is its place in the list."""

    chance: random.Random
    manner: str
    versions: list[list[Operation]] = field(default_factory=list)
    entries: list[dict] = field(default_factory=list)

    @classmethod
    def from_seed(cls, seed):
        upgrade = cls(chance := random.Random(seed), MANNERS[seed % len(MANNERS)])
        upgrade._add([_first_operation(chance, method, noun) for method, noun in (("GET", "find"), ("POST", "send"))])
        for _ in range(chance.choice((1, 2))):
            upgrade._release()
        return upgrade

    @property
    def contract(self):
        refusals = {} if self.manner == "accepting" else {"refusals": REFUSALS}
        return tomlkit.dumps({"format": 3, **refusals, "version": self.entries})

    def random_values(self):
        """All but the item are optional."""
        chance = self.chance
        values = {"text": chance.choice(TEXTS), "amount": chance.randrange(1, 999), "choice": chance.randrange(2)}
        values |= {"tags": chance.sample(TEXTS, 2), "key": f"k{chance.randrange(99)}", "tenant": chance.choice(TEXTS)}
        return {"item": chance.choice(TEXTS)} | {slot: each for slot, each in values.items() if chance.random() < 0.8}

    def _add(self, operations, **entry):
        number = len(self.versions)
        manner = {"strict": {"strict": True}, "accepting": {"accepts": list(map(str, range(number)))}}
        self.entries.append({"name": str(number)} | manner.get(self.manner, {}) | entry)
        self.versions.append(operations)

    def _release(self):
        """Every name that it brings ends in its number, so that none has had another meaning before."""
        chance, number, before = self.chance, len(self.versions), self.versions[-1]
        prefix, tenant, changes = before[0].prefix, before[0].slots["tenant"], []
        if chance.random() < 0.4:
            prefix = f"v{number}"
        if chance.random() < 0.4:  # a change to every route
            last, tenant = tenant, replace(tenant, name=f"tenant{number}")
            changes.append({"rename": last.path, "to": tenant.path, "keep": self.manner == "lenient"})
        changed = [
            self._changed(old, replace(old, prefix=prefix, slots=old.slots | {"tenant": tenant})) for old in before
        ]
        routes = [route for _, route in changed]
        if prefix != before[0].prefix:
            routes.append({"match": f"/{prefix}/{{rest...}}", "was": f"/{before[0].prefix}/{{rest...}}"})
        self._add([new for new, _ in changed], changes=changes, route=routes)

    def _changed(self, old, new):
        """An operation's next version, and its route in the contract."""
        chance, number, changes, slots = self.chance, len(self.versions), [], dict(new.slots)
        move = chance.choice(("none", "none", "path", "method", "item"))
        if move == "method":
            new = replace(new, method="PUT" if old.method == "POST" else "POST" if old.method == "GET" else "PATCH")
        elif move != "none":
            new = replace(new, noun=f"{old.noun}{number}")
        if move == "item":
            slots["item"] = Spelling("query" if slots["item"].place == "path" else "path", "item")
        for slot in chance.choices(("text", "amount", "choice", "tags", "key"), k=chance.randrange(5)):
            options = self._changes_to(slot, slots[slot], new.method, has_moved=move != "none")
            if options:
                slots[slot], change = chance.choice(options)
                changes.append(change)
        if chance.random() < 0.5:
            new = replace(new, answer=f"done{number}")
            changes.append({"rename": f"result.{old.answer}", "to": f"result.{new.answer}"})
        if chance.random() < 0.3:
            new = replace(new, status=old.status + 1)
            changes.append({"status": old.status, "to": new.status})
        new = replace(new, slots=slots)
        return new, {"match": new.pattern, "changes": changes} | ({} if move == "none" else {"was": old.pattern})

    def _changes_to(self, slot, old, method, *, has_moved):
        """Each new spelling that a contract can carry safely here, with its change."""
        number, options = len(self.versions), []
        is_told_apart = has_moved or self.manner == "accepting"  # by more than the change itself
        is_refused = is_told_apart or self.manner == "strict"
        name = f"{slot}-{number}-{self.chance.randrange(10**6)}"
        if old.place == "header":
            places = [("header", name)] if has_moved else []
        else:
            places = [] if old.is_parsed else [("query", name)]
            places += [] if method == "GET" else [("input", name), ("input", f"box-{name}.inner")]
        for place, name in places:
            new = replace(old, place=place, name=name)
            options.append((new, {"rename": old.path, "to": new.path, "keep": not is_refused}))
        if is_refused and old.words:
            new = replace(old, words=tuple(f"{word}{number}" for word in old.words))
            options.append((new, {"map": old.path, "values": dict(zip(old.words, new.words, strict=True))}))
        if is_refused and old.place == "input" and not old.is_parsed and slot in ("amount", "tags"):
            change = (
                {"cast": old.path, "from": "string", "to": "number"} if old.unit else {"split": old.path, "on": ","}
            )
            options.append((replace(old, is_parsed=True), change))
        if has_moved and old.unit and old.is_parsed:  # no replica could notice it
            options += [(replace(old, unit=old.unit * 1000), {"scale": old.path, "by": 1000})] * 3
        return options


def _first_operation(chance, method, noun):
    def place():
        return "query" if method == "GET" else chance.choice(("query", "input", "input"))

    amount = place()
    slots = {
        "item": Spelling(chance.choice(("path", "query")), "item"),
        "text": Spelling(place(), "text"),
        "amount": Spelling(amount, "amount", unit=1, is_parsed=amount == "input" and chance.random() < 0.5),
        "choice": Spelling(place(), "choice", words=("low", "high")),
        "tags": Spelling(place(), "tags"),
        "key": Spelling("header", "x-key"),
        "tenant": Spelling("query", "tenant"),
    }
    return Operation(method, "v0", noun, slots)
