"""The patterns and procedures that fit a run so far, for advice to name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from pydantic_core import from_json

from kp_node.home import Home
from kp_node.search.ranking import MIN_SIMILARITY
from kp_node.skills.mapping import tools_of
from kp_node.store import search_rows
from kp_node.store.vectors import read as read_vectors
from kp_node.store.visibility import Reader, may_read
from kp_proto.patterns import rename_summary
from kp_proto.units import Step

_NAMED = 3
_RECENT_TURNS = 3


@dataclass(frozen=True)
class _Guide:
    id: str
    name: str
    audience: str
    calls: tuple[str, ...] = ()
    released: bool = False
    """Whether members released it from their traces, and so in the shared model's names if there is one."""


class Guidance:
    """Holds the node's own and the pool's authored units in memory, and reads them again when they change."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stamp: int | None = None

    def matching(
        self, reader: Reader, skill: str, history: Sequence[Step]
    ) -> dict[str, list[dict[str, str]]]:
        """The most used patterns that go on from the calls so far, and the procedures closest in meaning."""
        if not self.is_current():
            self.refresh()
        patterns, procedures, vectors = self._held
        called = [step.tool.name for step in history if step.tool]
        following = self._following(skill, patterns[skill], called) if skill in patterns else ()
        close: Iterable[_Guide] = ()
        if procedures:
            turns = [step.content for step in history if step.content and step.x_role in ("user", None)]
            asked = [step.content for step in history if step.content and step.x_role == "user"] or turns
            [vector] = self._home.encoder.embed([" ".join(reversed(asked[-_RECENT_TURNS:]))])
            cosines = vectors @ vector
            near = np.flatnonzero(cosines >= MIN_SIMILARITY)
            close = (procedures[index] for index in near[np.argsort(-cosines[near])])
        return {"patterns": _named(following, reader), "sops": _named(close, reader)}

    def _following(self, skill: str, guides: list[_Guide], called: list[str]) -> Iterator[_Guide]:
        """A released pattern is given in the node's own names, and only if the node has all its tools."""
        defined = tools_of(self._home.db, skill)
        mapping = defined.mapping if defined.uses_model_names else {}
        as_called, as_released = _collapsed(called), _collapsed(mapping.get(name, name) for name in called)
        for guide in guides:
            renamed = guide.released and bool(mapping)
            so_far = as_released if renamed else as_called
            if len(guide.calls) <= len(so_far) or guide.calls[: len(so_far)] != so_far:
                continue
            if not renamed:
                yield guide
            elif all(name in defined.own_name_of for name in guide.calls):
                yield replace(guide, name=rename_summary(guide.name, defined.own_name_of))

    def is_current(self) -> bool:
        return search_rows.authored_stamp(self._home.db) == self._stamp

    def refresh(self) -> None:
        db = self._home.db
        patterns: dict[str, list[_Guide]] = defaultdict(list)
        by_seq = {}
        with db.snapshot():
            stamp = search_rows.authored_stamp(db)
            for row in search_rows.authored(db):
                unit = from_json(row.json)
                if (sequence := unit.get("tool_sequence")) is None:
                    by_seq[row.seq] = _Guide(row.id, unit["name"], row.audience)
                else:
                    calls = _collapsed(tool["name"] for entry in sequence for tool in entry["tools"])
                    guide = _Guide(row.id, unit["name"], row.audience, calls, "x_skill" in unit)
                    patterns[row.skill].append(guide)
            vectors = read_vectors(db, by_seq, self._home.encoder.width).astype(np.float32)
        procedures = [by_seq[seq] for seq in sorted(by_seq)]
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        self._held, self._stamp = (patterns, procedures, vectors), stamp


def _collapsed(calls: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name, _ in groupby(calls))


def _named(guides: Iterable[_Guide], reader: Reader) -> list[dict[str, str]]:
    readable = (guide for guide in guides if may_read(reader, guide.audience))
    return [{"id": guide.id, "name": guide.name} for guide in islice(readable, _NAMED)]
