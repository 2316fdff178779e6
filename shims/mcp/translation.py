"""Puts a call in the version of the replica that gave the list, and adds the other versions' spellings."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from shims.contracts.changes import Presence, Rename, is_visible
from shims.contracts.fields import INPUT, Fields
from shims.contracts.lineage import Lineage
from shims.contracts.planning import Form
from shims.json import Raw
from shims.json.editing import closed
from shims.json.paths import Path
from shims.mcp import coercion, defaults, guard, listing, spellings
from shims.mcp.catalog import Versions, as_far_as_possible, catalog_of
from shims.mcp.guard import NO_NAMES
from shims.mcp.lists import ListedTool, ToolList
from shims.mcp.sight import Expected, MixedFleetError, NoListError, Options, Outgoing, Sight, StaleCallError
from shims.mcp.spellings import Fate, Spelling


class Translation:
    """Of one call."""

    def __init__(self, name: str, arguments: Raw, sight: Sight, versions: Versions, options: Options) -> None:
        self._name, self._sight, self._versions, self._options = name, sight, versions, options
        self._catalog, self._reader = catalog_of(versions.file), versions.reader
        self._plan = self._catalog.follow(name, arguments, self._reader)
        self._names = self._catalog.names(self._plan.lineage, name, self._reader)
        self._shown = self._as_shown()
        self._readers_tool = self._shown[0] if self._shown else None
        self._may_reach_any = options.balancer == "any" or not (sight.listed and sight.is_pinned)
        self._earlier = self._declared_earlier()
        self._spellings: dict[int, Spelling] = {}

    def outgoing(self) -> Outgoing | None:
        """None for a tool that neither a snapshot nor the replica has. Raises `StaleCallError` and `JsonError`."""
        listed = self._sight.listed
        ranks, is_recognised = self._versions_of(listed) if listed else ([], False)
        if listed and not ranks:
            if self._readers_tool:
                raise self._no_such_tool()
            return None
        own = self._readers_tool
        is_undeclared = own is not None and guard.has_undeclared(self._plan.call.roots[INPUT], own, self._earlier)
        if own and coercion.coerce(self._plan.call, own, self._plan.lineage, self._reader):
            self._plan = structs.replace(self._plan, call=self._plan.call.copy())
        kept = self._keep_defaults(ranks)
        rank = self._choose(ranks, listed, is_recognised=is_recognised) if listed else self._choose_unlisted()
        first = self._as_listed(rank, listed) if listed else self._spelling(rank)
        arguments, fates = self._joined(rank, first)
        if (safest := self._safest(rank, fates)) != rank:
            first = self._spelling(rank := safest)
            arguments, fates = self._joined(rank, first)
        rivals = self._rivals(first, fates)
        if not (self._sight.listed and self._sight.is_pinned):
            self._require_no_list(rank, fates)
        answering = [other for other, fate in fates.items() if fate is not Fate.REFUSED and other in self._names]
        tools = [self._catalog.tool(other, first.name) for other in answering if other != rank] + [first.tool]
        writers = (ranks if is_recognised else [rank]) if listed else [self._versions.writer]
        expected = Expected(
            self._name,
            is_listed=first.tool is not None,
            output_schema=first.tool.output_schema if listed and first.tool and not rivals else b"",
            shown_schema=self._readers_tool.output_schema if self._readers_tool else b"",
            versions=self._versions,
            steps=self._plan.lineage.steps,
            ranks=tuple(sorted({*answering, *ranks, rank})),
            writers=tuple({each for each in (*self._narrowed(writers), *rivals) if each is not None}),
            runs_code=self._plan.lineage.result.runs_code,
            is_recognised=is_recognised,
            rests_on_list=Fate.MISREAD in fates.values() or (len(answering) > 1 and not self._results_tell()),
            asked={path: Raw(bytes(value)) for path, value in self._plan.asked().items()},
        )
        receivers = list(filter(None, tools))
        return Outgoing(first.name, arguments, expected, self._readers_tool, receivers, kept, is_undeclared)

    def _versions_of(self, listed: ToolList) -> tuple[list[int], bool]:
        return self._catalog.recognise(self._names, listed)

    def _results_tell(self) -> bool:
        """Whether a result shows which version it is of."""
        return all(map(is_visible, self._plan.lineage.result.changes))

    def _as_shown(self) -> list[ListedTool]:
        """The tool as each of the client's lists had it, or else as a list would have it now."""
        catalog, sight = self._catalog, self._sight
        if (tool := catalog.tool(self._reader, self._name)) is None:
            return []
        shown = [each for each in sight.shown if not each.tools.keys().isdisjoint(self._names.values())]
        return [
            tool if self._is_as_in_snapshots(each) else listing.as_shown(tool, each, catalog, self._reader)
            for each in shown or filter(None, [sight.listed])
        ] or [tool]

    def _is_as_in_snapshots(self, listed: ToolList) -> bool:
        return all(self._catalog.knows(listed.tools[name]) for name in self._names.values() if name in listed.tools)

    def _keep_defaults(self, ranks: list[int]) -> list[Path]:
        if not (self._shown and (shown := defaults.agreed(self._shown))):
            return []
        names, listed, own = self._names, self._sight.listed, self._shown[0]
        pairs = [(own, listed.tools[names[rank]], rank) for rank in ranks] if listed else []
        # Snapshots are compared only with each other, since their defaults may be their taker's alone.
        if self._may_reach_any and (snapshots := self._catalog.tool(self._reader, self._name)):
            pairs += [(snapshots, tool, rank) for rank in names if (tool := self._catalog.tool(rank, names[rank]))]
        lineage, reader = self._plan.lineage, self._reader
        paths = {path for one, other, rank in pairs for path in _changed_defaults(one, other, lineage, reader, rank)}
        paths &= shown.keys()
        call = self._plan.call.copy()
        if kept := defaults.write_out(call, shown, paths) if paths else []:
            self._plan = structs.replace(self._plan, call=call.copy())
        return kept

    def _choose(self, ranks: list[int], listed: ToolList, *, is_recognised: bool) -> int:
        """One of the versions that the replica may be of."""
        if len(ranks) == 1:
            return ranks[0]
        nearest_first = sorted(ranks, key=lambda rank: abs(rank - self._reader))
        if self._versions.writer in ranks:
            nearest_first.insert(0, self._versions.writer)
        forms = {rank: self._spelling(rank, listed.tools[self._names[rank]]) for rank in nearest_first}
        fitting = [rank for rank, form in forms.items() if not form.problem]
        if not fitting or self._versions.writer == fitting[0]:
            return (fitting or nearest_first)[0]
        # A replica of no known version may declare the names of several, so there only their values must agree.
        first, *others = forms.values() if is_recognised else (replace(forms[rank], tool=None) for rank in fitting)
        arguments = spellings.joined(first, others)
        if first.problem or any(
            each.name == first.name and spellings.fate(each, arguments) is Fate.MISREAD for each in others
        ):
            names = " and ".join(self._catalog.versions[rank].name for rank in ranks)
            raise StaleCallError(f"the replica's {self._name} fits the versions {names}, and no WRITER_VERSION decides")
        return fitting[0]

    def _choose_unlisted(self) -> int:
        writer = self._versions.writer
        rank = writer if writer is not None and self._options.guard == "false" else self._reader
        if rank not in self._names:
            raise self._no_such_tool()
        return rank

    def _narrowed(self, writers: Sequence[int | None]) -> Sequence[int | None]:
        return [self._versions.writer] if self._versions.writer in writers else writers

    def _as_listed(self, rank: int, listed: ToolList) -> Spelling:
        """The form for the replica that gave the list. If that is of no known version, another's names may do."""
        tool = listed.tools[self._names[rank]]
        form = self._spelling(rank, tool)
        if form.problem and not self._catalog.knows(tool):
            others = (self._spelling(other, tool) for other, name in self._names.items() if name == tool.name)
            return next((other for other in others if not other.problem), form)
        return form

    def _joined(self, rank: int, first: Spelling) -> tuple[Raw, dict[int, Fate]]:
        """The arguments to send, and what each version that may get them would do."""
        if first.problem:
            raise StaleCallError(first.problem)
        arguments = first.arguments
        if self._plan.chain.has_kept_names and not first.is_strict:
            with_kept = self._plan.with_kept_names(Form(rank, Fields({INPUT: arguments})))
            first = replace(first, arguments=(arguments := closed(with_kept.fields.roots[INPUT])))
        if not self._may_reach_any:
            return arguments, {rank: Fate.SERVED}
        others = {other: self._spelling(other) for other, name in self._names.items() if other != rank}
        arguments = spellings.joined(first, list(others.values()))
        fates = {rank: Fate.SERVED}
        for other in range(len(self._catalog.versions)):
            if other in others and others[other].name == first.name:
                fates[other] = spellings.fate(others[other], arguments)
            elif other != rank:
                fates[other] = Fate.MISREAD if self._has_a_namesake(other, first) else Fate.REFUSED
        return arguments, fates

    def _has_a_namesake(self, rank: int, sent: Spelling) -> bool:
        """Whether another tool has the name there. A copy that is kept under its old name is no other."""
        tool = self._catalog.tool(rank, sent.name)
        is_taken = any(entry.was and entry.keys[0] == sent.name for entry in self._catalog.versions[rank].tools)
        return tool is not None and (is_taken or sent.tool is None or tool.structure != sent.tool.structure)

    def _safest(self, listed: int, fates: Mapping[int, Fate]) -> int:
        """Whose form to send where several versions take calls: one that none of them misreads.

        The reader's comes first, so that the call works wherever the client's own would.
        """
        takers = {rank for each in self._sight.latest for rank in self._versions_of(each)[0]}
        if all(fates.get(rank, Fate.SERVED) is Fate.SERVED for rank in takers):
            return listed
        takers.add(listed)
        for rank in sorted(takers, key=lambda rank: (rank != self._reader, rank != listed)):
            if not (form := self._spelling(rank)).problem:
                its_fates = fates if rank == listed else self._joined(rank, form)[1]
                if all(its_fates[taker] is not Fate.MISREAD for taker in takers):
                    return rank
        return listed

    def _rivals(self, sent: Spelling, fates: Mapping[int, Fate]) -> list[int]:
        """The versions of the other replicas that are known to take calls. Raises if one would misread this one."""
        rivals = []
        for listed in self._sight.others if self._sight.listed else ():
            if sent.name not in listed.tools:
                continue
            ranks, is_recognised = self._versions_of(listed)
            is_misread = not ranks or any(fates.get(rank) is Fate.MISREAD for rank in ranks)
            if is_misread or (not is_recognised and self._as_listed(ranks[0], listed).problem):
                raise MixedFleetError(
                    f"replicas of several versions answer on one connection, and this call of {self._name} "
                    "cannot be made right for all of them"
                )
            rivals += ranks
        return rivals

    def _require_no_list(self, chosen: int, fates: Mapping[int, Fate]) -> None:
        """Raises unless the call can go without a list from the replica that gets it."""
        is_asked = self._options.guard != "false"
        if chosen == self._versions.writer and (self._sight.listed or not is_asked):
            return
        # A list that is missing only this once is worth waiting for, even where a version would just refuse the call.
        worst = Fate.SERVED if is_asked and not self._sight.listed else Fate.REFUSED
        if any(fate > worst and (rank in self._names or fate is Fate.MISREAD) for rank, fate in fates.items()):
            why = (
                "GUARD=false asks for no list, and no WRITER_VERSION decides"
                if not is_asked
                else "the replica gave no list on the call's connection"
            )
            raise NoListError(f"no form of this call of {self._name} serves every version, and {why}")

    def _spelling(self, rank: int, tool: ListedTool | None = None) -> Spelling:
        """`tool` is the replica's own, in place of the snapshot's."""
        if rank not in self._spellings:
            self._spellings[rank] = self._checked(self._form(rank))
        known = self._spellings[rank]
        if tool is None or (
            known.tool and (known.tool.structure, known.tool.is_strict) == (tool.structure, tool.is_strict)
        ):
            return known
        form = self._form(rank)
        return self._checked(replace(form, tool=tool, is_strict=form.is_strict or tool.is_strict))

    def _form(self, rank: int) -> Spelling:
        form, version, tool = (
            self._plan.form(rank),
            self._catalog.versions[rank],
            self._catalog.tool(rank, self._names[rank]),
        )
        fields, problem = form.fields if INPUT in form.changed else self._plan.call, ""
        if form.problem:
            problem = f"{self._name} cannot be put in version {version.name}: {form.problem}"
            fields = as_far_as_possible(self._plan.chain.between(self._reader, rank), self._plan.call)
        is_strict = version.is_strict or bool(tool and tool.is_strict)
        return Spelling(
            self._names[rank],
            closed(fields.roots.get(INPUT, {})),
            tool,
            is_strict,
            _aliases(self._plan.lineage, rank),
            problem,
        )

    def _checked(self, form: Spelling) -> Spelling:
        """A contract may have missed a change."""
        if form.problem or form.tool is None:
            return form
        stale = guard.stale_arguments(Fields({INPUT: form.arguments}), form.tool, self._earlier - self._ignorable())
        return replace(form, problem=guard.explanation(stale, form.tool)) if stale else form

    def _ignorable(self) -> set[Path]:
        changes = self._plan.chain.changes if self._plan.chain.has_kept_names else ()
        return {change.path[1:] for change in changes if isinstance(change, Presence) and change.keep}

    def _declared_earlier(self) -> frozenset[Path]:
        sources = self._sight.earlier, self._catalog.earlier
        return NO_NAMES.union(*(each.get(name, ()) for each in sources for name in set(self._names.values())))

    def _no_such_tool(self) -> StaleCallError:
        return StaleCallError(f"the replica has no tool that does what this call of {self._name} asks")


@functools.lru_cache(1024)
def _changed_defaults(shown: ListedTool, tool: ListedTool, lineage: Lineage, reader: int, rank: int) -> set[Path]:
    return defaults.differing_after(shown.arguments.defaults, tool, lineage.request, reader, rank)


@functools.lru_cache(1024)
def _aliases(lineage: Lineage, rank: int) -> frozenset[Path]:
    """The names that are renamed on the way to a version, and that nothing else takes."""
    ends = lineage.ranks[0], lineage.ranks[-1]
    changes = [change for end in ends for change in lineage.request.between(end, rank)]
    taken = {change.to for change in changes if isinstance(change, Rename)}
    taken |= {change.path for change in changes if isinstance(change, Presence)}
    return frozenset(change.path[1:] for change in changes if isinstance(change, Rename) and change.path not in taken)
