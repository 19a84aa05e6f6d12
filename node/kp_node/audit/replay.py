"""Reading a ledger from its first entry to its last, from the node's database or from an exported file."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from kp_node.audit.findings import Findings
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.messages import KINDS, Charged
from kp_proto import limits, merkle
from kp_proto.checkpoints import Checkpoint, Note
from kp_proto.errors import ProtocolError


@dataclass
class Charges:
    """What the ledger says that each unit of one roster was charged."""

    units: int
    lifetime: int = 0
    entries: "array[int]" = field(default_factory=lambda: array("q"))
    totals: "array[int]" = field(default_factory=lambda: array("q", [0]))

    def until(self, entry: int) -> int:
        return self.totals[bisect_right(self.entries, entry)]


class Replay:
    def __init__(
        self, findings: Findings, frontier: merkle.Frontier, identities: Mapping[str, bytes]
    ) -> None:
        self.findings, self.frontier = findings, frontier
        self.charges: dict[str, Charges] = {}
        """By the roster's commitment."""
        self._identities = identities
        self._due: dict[int, list[tuple[Checkpoint, bool]]] = defaultdict(list)
        self._agreed = frontier.size
        self._broken = False

    def expect(self, notes: Iterable[str], witnesses: Sequence[bytes] | None) -> None:
        """Hold the entries to these checkpoints: cosigned by a witness, or with None the node's own."""
        for text in notes:
            try:
                checkpoint = self.verified(Note.parse(text), witnesses)
                self._due[checkpoint.size].append((checkpoint, witnesses is not None))
            except ProtocolError as error:
                self.findings.fault(self.frontier.size + 1, f"a checkpoint is not genuine: {error}")

    def verified(self, note: Note, witnesses: Sequence[bytes] | None) -> Checkpoint:
        note.verify_node(self._identities.get(note.checkpoint.signer, b""))
        if witnesses is not None:
            note.verify_witness(*witnesses)
        return note.checkpoint

    def add(self, text: bytes | None, stored_leaf: bytes | None = None) -> None:
        """Take the next entry. With the leaf that was stored beside it, a change is placed exactly."""
        number = self.frontier.size + 1
        leaf = merkle.leaf_hash(text or b"")
        if text is None:
            self.findings.fault(number, "the entry is missing")
        elif stored_leaf not in (None, leaf):
            self.findings.fault(number, "the entry is not the one that was written")
        else:
            try:
                self._read(number, from_json(text))
            except (ValueError, LookupError, TypeError, ArithmeticError):
                self.findings.fault(number, "the entry cannot be read")
        # Going on from the stored leaf lets the checkpoints vouch for every other entry.
        self.frontier.append(stored_leaf or leaf)
        self.findings.entries += 1
        if number in self._due:
            self._compare(number)

    def finish(self) -> None:
        size = self.frontier.size
        self._compare(size)
        if longest := max((due for due in self._due if due > size), default=0):
            self.findings.fault(
                size + 1, f"the ledger ends at entry {size}, but a checkpoint covers {longest}"
            )

    def _read(self, number: int, entry: dict[str, Any]) -> None:
        if entry["number"] != number:
            self.findings.fault(number, f"entry {entry['number']} stands in its place")
        if entry["kind"] == "epoch":
            self.findings.notices.append(
                f"entry {number} opens a new epoch at {entry['time']}: {entry['reason']}"
            )
        elif issubclass(KINDS[entry["kind"]], Charged):
            self._charge(number, entry)

    def _charge(self, number: int, entry: dict[str, Any]) -> None:
        charge, policy = entry["charge"], entry["policy"]
        if not (
            0 < policy["epsilon"] <= limits.MAX_EPSILON
            and limits.MIN_DELTA <= policy["delta"] <= limits.MAX_DELTA
        ):
            raise ValueError("no skill can have this ε and δ")
        lifetime = lifetime_rho(policy["epsilon"], policy["delta"])
        if not 0 < charge["rho"] * entry.get("rounds", 1) <= lifetime:
            self.findings.fault(number, "its charge does not fit the ε that it states")
        if (charges := self.charges.get(charge["commitment"])) is None:
            charges = self.charges[charge["commitment"]] = Charges(charge["units"])
        charges.totals.append(charges.totals[-1] + charge["rho"])
        charges.entries.append(number)
        charges.lifetime = max(charges.lifetime, lifetime)
        if charges.units and charges.totals[-1] > charges.lifetime:
            self.findings.fault(number, "it takes its conversations past their ε")

    def _compare(self, size: int) -> None:
        root = self.frontier.root()
        for checkpoint, witnessed in self._due.pop(size, ()):
            if checkpoint.root == root:
                self._agreed = size
                if witnessed:
                    self.findings.witnessed = max(self.findings.witnessed, size)
            elif not self._broken:  # every later checkpoint differs for the same reason
                self._broken = True
                signer = "the witness cosigned" if witnessed else "this node signed"
                first = min(self._agreed + 1, size)
                self.findings.fault(first, f"entries {first} to {size} are not the ones that {signer}")
