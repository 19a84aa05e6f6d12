"""The kinds of entry in the journal. The names are stored and logged, so none is ever changed."""

from typing import Literal

Event = Literal[
    # Skills and privacy
    "policy",
    "applied to stored",
    "words excluded",
    "words allowed",
    "skill removed",
    "skill approved",
    "skill rejected",
    "tools mapped",
    "encoder changed",
    "experiment started",
    "experiment stopped",
    # Sharing
    "paused",
    "resumed",
    "approved",
    "approval cancelled",
    "consented",
    "model asked on premises",
    "not taken",
    "SOP put up for review",
    "SOP made private",
    # The federation
    "joined",
    "left",
    "coordinator moved",
    "coordinator keys changed",
    "peer trusted",
    "peer untrusted",
    "peer rotated",
    "keys rotated",
    # Access
    "key created",
    "key revoked",
    "user added",
    "user changed",
    "user removed",
    "console link made",
    "console sign-in",
    "console sessions ended",
    # Reading
    "unit read",
    "units searched",
    "units exported",
    "ledger exported",
    # Upkeep
    "erased",
    "backed up",
    "encryption changed",
    "restored",
    "resolved",
    "journal anchored",
    "journal resolved",
]
