"""What a verification found."""

from dataclasses import dataclass, field
from typing import Any

_MAX_FAULTS = 100


@dataclass(frozen=True, order=True)
class Fault:
    entry: int
    """The first entry that it casts doubt on."""
    message: str


@dataclass
class Findings:
    entries: int = 0
    witnessed: int = 0
    """The entries up to this one are under a checkpoint that the coordinator cosigned."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Fingerprints and counts, for the reader."""
    notices: list[str] = field(default_factory=list)
    """Things that the record itself declares, which a reader should know of."""
    faults: list[Fault] = field(default_factory=list)
    last_fault: int = 0

    def fault(self, entry: int, message: str) -> None:
        self.last_fault = max(self.last_fault, entry)
        self.faults.append(Fault(entry, message))
        if len(self.faults) > _MAX_FAULTS:
            self.faults.remove(max(self.faults))

    def to_dict(self) -> dict[str, Any]:
        faults = sorted(self.faults, key=lambda fault: fault.entry)
        return {
            "ok": not faults,
            "first_fault": faults[0].entry if faults else None,
            "entries": self.entries,
            "witnessed": self.witnessed,
            **self.facts,
            "faults": [{"entry": fault.entry, "message": fault.message} for fault in faults],
            "notices": self.notices,
        }
