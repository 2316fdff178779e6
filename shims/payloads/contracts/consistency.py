"""Follows a chain of changes, and refuses one that is impossible or has two readings."""

from dataclasses import dataclass, field, replace

from shims.payloads.contracts.changes import Change, MapValues, Presence, Rename
from shims.payloads.contracts.paths import EACH, Path, show, within
from shims.payloads.contracts.versions import INPUT_FIELD, VERSION_FIELD, Layout


@dataclass(slots=True)
class Ledger:
    """What the changes so far say about the fields. Its methods raise `ValueError`."""

    layout: Layout = field(default_factory=Layout)
    present: set[Path] = field(default_factory=lambda: {("status",), ("result",)})
    gone: set[Path] = field(default_factory=set)

    def record(self, change: Change) -> None:
        path = change.path
        if path[0] == VERSION_FIELD or path == (INPUT_FIELD,):
            raise ValueError(f"{show(path)} itself cannot be changed")
        if isinstance(change, MapValues):
            self._check_map(change)
        elif path[-1] is EACH:
            raise ValueError(f"{show(path)} must end in a field's name")
        elif isinstance(change, Rename):
            self._rename(path, change.to)
        elif isinstance(change, Presence) and change.adds:
            self._appear(path)
            if path == ("result_code",):
                self.layout = replace(self.layout, code="result_code")
        elif self._role_of(path):
            raise ValueError(f"every envelope needs {show(path)}, so it cannot be removed")
        else:
            self._vanish(path)

    def _role_of(self, path: Path) -> str | None:
        return next((role for role in ("status", "result", "code") if path == (getattr(self.layout, role),)), None)

    def _check_map(self, change: MapValues) -> None:
        self._require(change.path)
        values, role = [*change.values, *change.values.values()], self._role_of(change.path)
        if role == "status" and not all(value.startswith(b'"') for value in values):
            raise ValueError(f"the values of {show(change.path)} are strings")
        if role == "code" and not all(value.lstrip(b"-").isdigit() for value in values):
            raise ValueError(f"the values of {show(change.path)} are integers")

    def _rename(self, path: Path, to: Path) -> None:
        if path == to:
            raise ValueError("both names are the same")
        if (path[0] == INPUT_FIELD) != (to[0] == INPUT_FIELD) or to[0] == VERSION_FIELD or to == (INPUT_FIELD,):
            raise ValueError(f"{show(path)} cannot become {show(to)}; give the whole path, as in result.user.name")
        if to[-1] is EACH or _arrays(path) != _arrays(to):
            raise ValueError("a field cannot move into, out of or between arrays; give the whole path on both sides")
        role = self._role_of(path)
        if role and len(to) > 1:
            raise ValueError(f"{show(path)} can be renamed, but must stay at the top of the envelope")
        below = {(*to, *known[len(path) :]) for known in self.present if within(known, path)}
        self._vanish(path)
        self._appear(to)
        self.present |= below
        if role == "status":
            names = tuple(dict.fromkeys((*self.layout.status_names, str(to[0]))))
            self.layout = replace(self.layout, status=str(to[0]), status_names=names)
        elif role == "result":
            self.layout = replace(self.layout, result=str(to[0]))
        elif role == "code":
            self.layout = replace(self.layout, code=str(to[0]))

    def _require(self, path: Path) -> None:
        if missing := next((gone for gone in self.gone if within(path, gone)), None):
            raise ValueError(f"{show(missing)} does not exist here: an earlier change renamed or removed it")

    def _vanish(self, path: Path) -> None:
        self._require(path)
        self.present = {known for known in self.present if not within(known, path)}
        self.gone.add(path)
        if len(path) == 1:
            self.layout = replace(self.layout, defined=self.layout.defined - {path[0]})

    def _appear(self, path: Path) -> None:
        if path in self.present or (path[0] in self.layout.status_names and self.layout.status in self.layout.defined):
            raise ValueError(f"{show(path)} exists already, so two fields would have one name")
        self.present.add(path)
        self.gone = {gone for gone in self.gone if not within(gone, path) and not within(path, gone)}
        if path[0] != INPUT_FIELD:
            self.layout = replace(self.layout, defined=self.layout.defined | {str(path[0])})


def _arrays(path: Path) -> Path:
    """The path up to its last array."""
    return path[: max((index + 1 for index, step in enumerate(path) if step is EACH), default=0)]
