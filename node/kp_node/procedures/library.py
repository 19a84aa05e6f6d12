"""Importing, revising and sharing SOPs. Each change of content is a version, and only `share` loosens."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kp_node.documents.document import ParseResult
from kp_node.documents.editing import Form, read_form
from kp_node.documents.extraction import ExtractionResult, to_sop
from kp_node.documents.parsers import parse_document
from kp_node.documents.rules import extract_by_rules
from kp_node.home import Home
from kp_node.procedures.llm.extractor import Progress, extract_decision_tree, source_of
from kp_node.procedures.llm.providers import LLMConfig
from kp_node.store import journal, levels, procedures, units
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.limits import MAX_RECORD_BYTES
from kp_proto.units import GENERAL_DOMAIN, ExpertSOP
from kp_runtime.inputs import open_input

Change = Literal["stored", "revised", "unchanged"]

_PREFIX = "kp:sop:"


@dataclass(frozen=True)
class ModelUse:
    config: LLMConfig
    consent: str | None = None
    progress: Progress | None = None


def configured_model(home: Home) -> LLMConfig:
    settings = home.config.llm
    if settings.provider is None or settings.model is None:
        raise ValidationError("set provider and model under [llm] in node.toml")
    try:
        return LLMConfig.parse(settings.model_dump(exclude={"on_premises"}))
    except ValidationError as error:
        raise ValidationError(f"[llm] in node.toml: {error}") from None


def find(home: Home, id_: str, version: int | None = None) -> tuple[units.Entry, ExpertSOP]:
    """An SOP by its id, with or without the prefix."""
    try:
        entry = units.get(home.db, _PREFIX + id_.removeprefix(_PREFIX), None)
    except (NotFoundError, UnicodeEncodeError):
        raise NotFoundError(f"no SOP has the id {id_!r}: see `kp-node sop list`") from None
    sop = ExpertSOP.model_validate_json(entry.json)
    if version is not None:  # Its content as it was, with its privacy as it is
        sop = Form.of(procedures.content(home.db, entry.id, version)).applied_to(sop)
    return entry, sop


def import_document(
    home: Home,
    path: Path,
    *,
    skill: str | None = None,
    replaces: str | None = None,
    model: ModelUse | None = None,
    shared: bool = False,
) -> tuple[str, Change]:
    """Store a document as an SOP, or as the next version of the one that it `replaces`."""
    db = home.db
    installed = None if skill is None else home.skills().require(skill)
    target = None if replaces is None else _editable(home, replaces).id
    if shared:
        _verify_shares(home, skill or (find(home, target)[0].skill if target else None))
    parsed = parse_document(path)
    source = source_of(parsed)
    if target:
        procedures.add_source(db, target, source, imported=False)
    known = None if target else procedures.imported_from(db, source)
    id_ = target or known or _PREFIX + source[:16]
    result = None if known else _extract(home, parsed, skill, model)
    with db.transaction():
        change: Change = "unchanged"
        if result:
            if result.domain == GENERAL_DOMAIN and installed:
                result.domain = installed.domain
            sop = _successor(result, _editable(home, id_)) if target else _first(result, id_, skill)
            made_by = f"{model.config.provider} {model.config.model}" if model else "rules"
            change = _save(home, sop, made_by, path, result.warnings, replace=bool(target))
            procedures.add_source(db, id_, source, imported=True)
        if skill is not None:
            _refile(home, id_, skill)
        if shared:
            share(home, id_)
    return id_, change


def load(home: Home, path: Path) -> tuple[str, Change]:
    """Make an edited export the SOP's next version."""
    with open_input(path) as file:
        content = file.read(MAX_RECORD_BYTES + 1)
    try:
        form = read_form(content)
    except ValidationError as error:
        raise ValidationError(f"{path}: {error}", error.issues) from None
    with home.db.transaction():
        stored = _editable(home, form.id)
        return stored.id, _save(home, form.applied_to(stored), "edit", path, [], replace=True)


def share(home: Home, id_: str, skill: str | None = None) -> str:
    """Let an SOP into the review queue. Nothing leaves until its scrubbed text is approved there."""
    with home.db.transaction():
        sop, entry = _editable(home, id_), find(home, id_)[0]
        sop.x_skill = skill or entry.skill
        _verify_shares(home, sop.x_skill)
        sop.metadata.privacy_level, sop.metadata.visibility = opened = (
            PrivacyLevel.AGGREGATED,
            Visibility.NETWORK,
        )
        if (entry.skill, entry.privacy_level, entry.visibility) != (sop.x_skill, *opened):
            _rewrite(home, sop)
            procedures.set_privacy(home.db, sop.id, *opened)
            journal.record(home.db, "SOP put up for review", sop.id, {"skill": sop.x_skill})
    return sop.id


def unshare(home: Home, id_: str) -> str:
    """Make an SOP private again, which voids its approval."""
    with home.db.transaction():
        id_ = _editable(home, id_).id
        levels.tighten_own(home.db, procedures.seq_of(home.db, id_), PrivacyLevel.PRIVATE, Visibility.ORG)
        journal.record(home.db, "SOP made private", id_, {})
    return id_


def _extract(home: Home, parsed: ParseResult, skill: str | None, model: ModelUse | None) -> ExtractionResult:
    if model is None:
        return extract_by_rules(parsed)
    return extract_decision_tree(
        parsed, model.config, home, skill=skill, consent=model.consent, progress=model.progress
    )


def _first(result: ExtractionResult, id_: str, skill: str | None) -> ExpertSOP:
    sop = to_sop(result, id_)
    sop.metadata.visibility, sop.x_skill = Visibility.ORG, skill
    return sop


def _successor(result: ExtractionResult, stored: ExpertSOP) -> ExpertSOP:
    """The expert and the test cases are the operator's work, and no document holds them."""
    extracted = {
        "name": result.name,
        "domain": stored.domain if result.domain == GENERAL_DOMAIN else result.domain,
        "quality_score": result.confidence,
        "decision_tree": result.decision_tree,
    }
    return Form.of(stored).model_copy(update=extracted).applied_to(stored)


def _editable(home: Home, id_: str) -> ExpertSOP:
    entry, sop = find(home, id_)
    if entry.owner is not None:
        raise ValidationError(f"{entry.id} belongs to {entry.owner}, so it cannot be changed here")
    return sop


def _save(
    home: Home, sop: ExpertSOP, made_by: str, path: Path, warnings: list[str], *, replace: bool
) -> Change:
    from kp_node.ingest import arrivals

    db, id_ = home.db, sop.id
    if replace:
        # As text, since the order of conditions matters.
        if Form.of(sop).model_dump_json() == Form.of(find(home, id_)[1]).model_dump_json():
            return "unchanged"
        if not procedures.versions(db, id_):
            procedures.add_version(db, id_, "ingest", None, [])
    [result] = arrivals.add(home, [sop.model_copy(deep=True)], replace=replace)
    if result is arrivals.Result.CONFLICT:
        raise ValidationError(
            f"another SOP is stored as {id_}: `--replace {id_}` makes this its next version"
        )
    if result is arrivals.Result.DUPLICATE:
        if not replace:
            return "unchanged"
        _rewrite(home, sop)  # Only the score differs, which a unit's digest leaves out
    procedures.add_version(db, id_, made_by, os.fsencode(path.name).decode(errors="replace"), warnings)
    return "revised" if replace else "stored"


def _verify_shares(home: Home, skill: str | None) -> None:
    if skill is None or not home.skills().require(skill).policy.sends_patterns:
        raise ValidationError(
            "to share an SOP, --skill must name a skill that is aggregated with visibility network"
        )


def _refile(home: Home, id_: str, skill: str) -> None:
    """Move an SOP under a skill, whose limits are added to those that it has."""
    if find(home, id_)[0].skill != skill:
        sop = _editable(home, id_)
        sop.x_skill = skill
        _rewrite(home, sop)
        levels.tighten_unit(home.db, procedures.seq_of(home.db, id_), home.skills().policy(skill))


def _rewrite(home: Home, sop: ExpertSOP) -> None:
    units.rewrite(home.db, procedures.seq_of(home.db, sop.id), sop)
    procedures.set_skill(home.db, sop.id, sop.x_skill)
