"""Ask a model for the tree of each part of a document, through the gate.

The boundary is imported on use, so that the parsers need neither a node nor a network client.
"""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kp_node.documents.document import ParseResult
from kp_node.documents.extraction import ExtractionResult
from kp_node.procedures.llm.draft import Draft, UnusableError
from kp_node.procedures.llm.merging import Part, merge
from kp_node.procedures.llm.providers import PROVIDERS, LLMConfig, Provider, RefusedError
from kp_proto.errors import AuthenticationError, ValidationError

if TYPE_CHECKING:
    from kp_node.boundary.hosting import Parcel
    from kp_node.home import Home

Progress = Callable[[int, int], object]
"""Called with a part's number and the number of parts, before the part is sent."""

_FAILURES_AT_START = 3  # After so many parts with no tree, the rest of the document is not worth sending


def extract_decision_tree(
    parsed: ParseResult,
    config: LLMConfig,
    home: "Home | str | os.PathLike[str]",
    *,
    skill: str | None = None,
    consent: str | None = None,
    progress: Progress | None = None,
) -> ExtractionResult:
    """`home` is a node, or its folder: its node.toml and skills decide, and its ledger lists what leaves.

    A model that is not on premises needs `skill`, and the `consent` that a ConsentError carries.
    """
    from kp_node.boundary import conditions, hosting
    from kp_node.boundary.language_models import LanguageModel
    from kp_node.boundary.messages import Document
    from kp_node.home import Home

    node = home if isinstance(home, Home) else Home(Path(home).expanduser())
    provider, parcel, source = PROVIDERS[config.provider], parcel_of(parsed, config), source_of(parsed)
    if skill is not None:
        node.skills().require(skill)
    conditions.verify_open(node)

    def connect() -> closing[LanguageModel]:
        return closing(LanguageModel(node, parcel, provider.headers, _key(config), config.timeout_seconds))

    if hosting.is_on_premises(node, parcel):
        with connect() as model:
            parcel = replace(parcel, remote_host=model.remote_host(parcel))
    conditions.verify_document(node, parcel, skill, consent)
    parts: list[Part] = []
    with connect() as model:
        for index, text in enumerate(parsed.markdown_parts(config.part_length)):
            if progress:
                progress(index + 1, len(parcel.requests))
            document = Document(parcel, index, skill, consent)
            model.admit(document, source)
            parts.append(Part(text, _draft(provider, partial(model.ask, document))))
            if len(parts) == _FAILURES_AT_START and all(isinstance(part.answer, str) for part in parts):
                break
    return merge(parsed, parts)


def parcel_of(parsed: ParseResult, config: LLMConfig) -> "Parcel":
    """The exact requests that `extract_decision_tree` would send."""
    from kp_node.boundary.hosting import Parcel

    if not (parts := parsed.markdown_parts(config.part_length)):
        raise ValidationError("the document holds no text")
    provider = PROVIDERS[config.provider]
    return Parcel(
        config.endpoint, provider.path, config.provider, config.model, provider.requests(config, parts)
    )


def source_of(parsed: ParseResult) -> str:
    """Names a document by its text, so that saving the file again does not make it another."""
    return hashlib.sha256(parsed.text.encode()).hexdigest()


def _draft(provider: Provider, ask: Callable[[], bytes]) -> Draft | str:
    """The second try adds no hint, since consent is to exact bytes."""
    for _ in range(2):
        try:
            return provider.draft_of(ask())
        except UnusableError as error:
            reason = str(error)
            if isinstance(error, RefusedError):
                break
    return reason


def _key(config: LLMConfig) -> str | None:
    variable = config.api_key_env or PROVIDERS[config.provider].key_variable
    given = config.api_key.get_secret_value() if config.api_key else os.environ.get(variable or "", "")
    if not (key := given.strip()):
        if config.api_key_env:  # Not repeated here, in case the key itself was written there
            raise AuthenticationError("the variable that llm.api_key_env names is not set")
        if config.base_url is None:
            raise AuthenticationError(f"set {variable} to the API key")
        return None
    if not re.fullmatch("[!-~]+", key):
        raise AuthenticationError("the API key holds a space or a character that is not ASCII")
    return key
