"""The text encoders that a federation can choose by name. Any other is known only by its id."""

import re
from dataclasses import dataclass

ENCODER_ID = re.compile(r"[1-9][0-9]{0,4}-[0-9a-f]{64}")


@dataclass(frozen=True)
class KnownEncoder:
    name: str
    hub_model: str
    revision: str
    id: str
    """WIDTH-SHA256 of the tokenizer and token table that a node makes from the hub's files."""


ENGLISH = KnownEncoder(
    "english",
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "384-061c626fd56a68a34f6343cdeae0f473e20961fc421f9135ea42af23c3c384c0",
)
MULTILINGUAL = KnownEncoder(
    "multilingual",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "384-dc41e8bc1da8553e9973039aa577d611d01872aec855eed70f6fc66e59d90c81",
)
KNOWN_ENCODERS = (ENGLISH, MULTILINGUAL)


def known_encoder(text: str) -> KnownEncoder | None:
    """The encoder with this name, hub model or id."""
    wanted = text.strip().lower()
    return next((e for e in KNOWN_ENCODERS if wanted in (e.name, e.hub_model.lower(), e.id)), None)


def encoder_name(encoder_id: str) -> str:
    known = known_encoder(encoder_id)
    return known.name if known else encoder_id[:80]
