"""A piece of work to measure. To add some, write a module `*_workloads.py` here, with a list `WORKLOADS`."""

import functools
import importlib
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

NAME_HEADER = "X-Workload"  # it tells the upstream what to answer


@dataclass(frozen=True)
class Rival:
    """Another proxy that does the same work."""

    name: str
    target: float  # the sidecar's CPU over this one's
    arguments: Callable[[int, str], list]  # for Python, from its port and the upstream's URL
    is_right: Callable[[bytes], bool]
    python: str = sys.executable


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    target: float | None  # the sidecar's CPU over the bare relay's
    path: str  # `{call}` in it is a new id each time
    request: bytes
    answer: bytes | Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]  # the upstream's JSON, or its handler
    is_right: Callable[[bytes], bool]
    is_right_translated: Callable[[bytes], bool] | None = None  # where the sidecar's answer differs from a relay's
    # The sidecar's variables, from the upstream's URL and a folder for files. Each workload has a sidecar of its own.
    settings: Callable[[str, Path], Mapping[str, str]] = lambda url, folder: {"QWEN_MODEL_URL": url}
    headers: Mapping[str, str] = field(default_factory=dict)
    callers: int = 8
    operations: int = 1  # in each request
    rivals: tuple[Rival, ...] = ()

    @property
    def calls_a_tool(self):
        return self.path.startswith("/tools/")


@functools.cache
def by_name():
    modules = (f"tests.bench.{path.stem}" for path in sorted(Path(__file__).parent.glob("*_workloads.py")))
    return {work.name: work for module in modules for work in importlib.import_module(module).WORKLOADS}
