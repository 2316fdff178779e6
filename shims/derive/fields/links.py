"""Where a field went, the change that says so, and how alike two names are."""

import functools
import itertools
from dataclasses import dataclass

from shims.contracts import entries
from shims.contracts.changes import Change
from shims.contracts.code import Converter
from shims.contracts.entries import Table
from shims.json.paths import Each, Path
from shims.shapes.learning.data_keys import WORD

_FILLERS = frozenset({"is", "has", "can", "should", "x", "the", "of", "to", "by", "in", "on", "for"})
# Joined to the next word, these can make a third: re_sign and resign, no_table and notable.
_PREFIXES = frozenset({"a", "co", "de", "dis", "ex", "in", "mis", "no", "non", "pre", "re", "un"})

Conversions = tuple[Table, ...]  # entries of a contract, with the path `result`


@dataclass(frozen=True, slots=True)
class Link:
    old: Path
    new: Path
    conversions: Conversions = ()
    doubt: str = ""  # why it is only a guess


def change_of(entry: Table) -> Change:
    """Raises `ValueError` for an entry that no contract could hold."""
    return entries.change_of(entry, _no_code)


def _no_code(reference: str) -> Converter:
    raise ValueError("a draft has no code")


def folded(key: str | Each) -> str | Each:
    """The same for all respellings of a name."""
    return key if isinstance(key, Each) else key.casefold().replace("_", "").replace("-", "")


def are_other_words(name: str, respelled: str) -> bool:
    """For names with the same letters. `user_name` is `username`, but `now_here` is not `no_where`."""

    def word_ends(text: str) -> dict[int, str]:
        words = [word.lower() for word in WORD.findall(text)]
        return dict(zip(itertools.accumulate(map(len, words)), words, strict=True))

    own, its = word_ends(name), word_ends(respelled)
    only_own, only_its = ({ends[at] for at in ends.keys() - other} for ends, other in ((own, its), (its, own)))
    return bool(only_own and only_its) or not _PREFIXES.isdisjoint(only_own | only_its)


def keys_of(path: Path) -> list[str]:
    return [step for step in path if isinstance(step, str)]


@functools.lru_cache(1 << 16)
def words_of(name: str) -> tuple[str, ...]:
    """In the singular, and without those that many unrelated names have: `is_active` is nothing like `is_stale`."""
    words = [word.lower() for word in WORD.findall(name)]
    return tuple(word.removesuffix("s") or "s" for word in [each for each in words if each not in _FILLERS] or words)


def likeness(one: tuple[str, ...], other: tuple[str, ...]) -> float:
    """The share of words that two names have in common, from 0 to 1. A word's beginning counts for half."""

    def found(words: tuple[str, ...], among: tuple[str, ...]) -> float:
        return sum(
            1 if word in among else any(its.startswith(word) or word.startswith(its) for its in among) / 2
            for word in words
        )

    return (found(one, other) + found(other, one)) / (len(one) + len(other) or 1)
