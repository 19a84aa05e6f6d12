"""What can be said of the record now, from the last verification and from what has happened since."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from kp_node.audit.lines import Line
from kp_node.audit.states import State
from kp_node.boundary import anchor
from kp_node.home import Home
from kp_node.store import facts, journal


@dataclass(frozen=True)
class Verdict:
    state: Literal["Never verified", "Intact", "Fault found", "Fault resolved"]
    reason: str | None = None


def present_verdict(home: Home, shown: Iterable[Line] = ()) -> Verdict:
    """`shown` is what stands beside the verdict, and has just been checked."""
    last = facts.read(home.db, "verification")
    known = {fault["entry"] for fault in last["faults"]} if last else set()
    if new := [line.last for line in shown if line.state is State.AT_FAULT and line.last not in known]:
        return Verdict("Fault found", f"entry {new[0]} is not as it was written: verify the ledger")
    stopped = anchor.why_stopped(home)
    if last is None or last["ok"]:
        if stopped:
            return Verdict("Fault found", "sharing has stopped: verify the ledger")
        return Verdict("Intact" if last else "Never verified")
    since = journal.newest_first(home.db, last["verified_at"])
    journal_at_fault = last.get("journal_fault") and not any(
        entry.event == "journal resolved" for entry in since
    )
    if stopped or journal_at_fault:
        return Verdict("Fault found", fault_of(last))
    return Verdict("Fault resolved", f"{fault_of(last)}; an operator has since gone on with `audit resolve`")


def fault_of(result: dict[str, Any]) -> str:
    """The first thing that a failed verification found."""
    if result["first_fault"] is None:
        return str(result["journal_fault"])
    return f"the record is at fault from entry {result['first_fault']}"
