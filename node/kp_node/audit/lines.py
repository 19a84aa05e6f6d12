"""The ledger as a person reads it: a line for each message, or for each whole cycle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from kp_node.audit import wording
from kp_node.audit.entries import epsilon
from kp_node.audit.selection import Filter, candidates
from kp_node.audit.states import Evidence, Listing, State, confirmation
from kp_runtime.database import Database


@dataclass(frozen=True)
class Line:
    first: int
    last: int
    entries: int
    """Others may lie between the first and the last."""
    time: str
    """Of the last."""
    kind: str
    """An entry's kind, or "cycle" for several."""
    cycle: str | None
    skill: str | None
    destination: str | None
    what: str
    size: int
    conversations: int | None
    """The most that took part in any one of its entries."""
    epsilon: float | None
    """The most that it cost any one of them."""
    state: State
    cause: str | None

    @property
    def numbers(self) -> str:
        return str(self.last) if self.entries == 1 else f"{self.first}-{self.last}"

    @property
    def cost(self) -> str:
        return "" if self.epsilon is None else wording.cost_of(self.epsilon)


@dataclass(frozen=True)
class LedgerPage:
    lines: list[Line]
    older: int | None
    """The `before` of the next page, if there is one."""


def page(
    db: Database, wanted: Filter, *, before: int | None = None, limit: int = 50, fold: bool = True
) -> LedgerPage:
    """Newest first. A cycle stands where its last entry does, and an entry at fault always stands alone."""
    lines = list(islice(_lines(db, wanted, before, fold), limit + 1))
    return LedgerPage(lines[:limit], lines[limit].last + 1 if len(lines) > limit else None)


def line_of(listings: Sequence[Listing]) -> Line:
    """One entry, or several of one cycle, oldest first."""
    last, records = listings[-1], [listing.record for listing in listings]
    record, charges = last.record, [record.charge for record in records if record.charge]
    rho = sum(charge.rho for charge in charges if charge.units)
    deltas = [record.policy.delta for record in records if record.policy]
    alone = len(listings) == 1
    together = confirmation(
        cosigned=last.cosigned, receipted=all(listing.received_at for listing in listings)
    )
    return Line(
        first=listings[0].number,
        last=last.number,
        entries=len(listings),
        time=record.time,
        kind=record.kind if alone else "cycle",
        cycle=record.cycle,
        skill=record.skill,
        destination=record.destination,
        what=wording.of_entry(record) if alone else wording.of_cycle(records),
        size=sum(record.size for record in records),
        conversations=max((charge.units for charge in charges), default=None),
        epsilon=epsilon(rho, min(deltas)) if charges and deltas else None,
        state=last.state if alone else together,
        cause=last.cause,
    )


def _lines(db: Database, wanted: Filter, before: int | None, fold: bool) -> Iterator[Line]:
    evidence = Evidence(db)
    folded: set[int] = set()
    for number in candidates(db, wanted, newest_first=True, before=before):
        if number in folded:
            folded.remove(number)
            continue
        [listing] = group = evidence.listings([number])
        if not wanted.matches(listing.record):
            continue
        if fold and listing.record.cycle and listing.state is not State.AT_FAULT:
            group = _cycle_of(db, evidence, listing)
            folded.update(member.number for member in group if member.number < number)
        group = [member for member in group if wanted.matches(member.record)]
        if group[-1].number == number:  # otherwise an earlier page had this cycle
            yield line_of(group)


def _cycle_of(db: Database, evidence: Evidence, listing: Listing) -> list[Listing]:
    """The coordinator chooses a cycle's id, so the id alone does not make two entries one cycle's."""
    record = listing.record
    others = db.execute("SELECT number FROM ledger WHERE cycle = ?", (record.cycle,))
    return [
        member
        for member in evidence.listings([listing.number, *(number for (number,) in others)])
        if member.state is not State.AT_FAULT
        and (member.record.skill, member.record.destination) == (record.skill, record.destination)
    ]
