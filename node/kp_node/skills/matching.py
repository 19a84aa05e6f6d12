"""The operator's review of a mapping: what is proposed, and accepting or correcting it."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from kp_node.home import Home
from kp_node.skills.mapping import SkillTools, tools_of
from kp_node.store import journal, tools
from kp_proto.errors import ConflictError, NotFoundError
from kp_runtime.database import Database

State = Literal["same name", "accepted", "kept out", "proposed", "no match"]


@dataclass(frozen=True)
class Match:
    local: str
    shared: str | None
    """What holds or, in the state "proposed", what would hold once accepted."""
    score: float | None
    state: State


def matches_of(home: Home, defined: SkillTools) -> list[Match]:
    """One for each of the skill's own tools."""
    known, mapping = {None, *defined.model_names}, defined.mapping
    chosen = {name: target for name, target in defined.chosen.items() if target in known}
    chosen = {name: chosen[name] for name in defined.own_names if name in chosen}
    from kp_node.skills.proposals import propose  # SciPy is slow to import

    found = []
    for local, shared, score in propose(defined.own, defined.model, home.encoder, chosen):
        if local in chosen:
            found.append(Match(local, chosen[local], None, "accepted" if chosen[local] else "kept out"))
        elif shared != mapping.get(local):
            found.append(Match(local, shared, score, "proposed"))
        else:
            found.append(
                Match(local, shared, score if shared else None, "same name" if shared else "no match")
            )
    return found


def accept(home: Home, skill: str, min_score: float = 0, shown: str | None = None) -> list[Match]:
    """Accept the model as it now is, with the proposals that score enough. Returns those.

    A skill that declares no tools takes the model's as its own. `shown` is the revision that was reviewed.
    """
    db, defined = home.db, _require_model(home, skill)
    taken = [
        match
        for match in matches_of(home, defined)
        if match.state == "proposed" and (match.score or 0) >= min_score
    ]
    with db.transaction():
        if tools_of(db, skill).revision != (shown or defined.revision):
            raise ConflictError(
                "the tools or the model changed meanwhile, so nothing was accepted: look again"
            )
        if not defined.own:
            tools.save_own(db, skill, defined.model)
        chosen = {**defined.chosen, **{match.local: match.shared for match in taken}}
        tools.save_agreement(db, skill, defined.model_names, chosen)
        _record(db, skill, {"accepted": len(taken), "model_tools": len(defined.model)})
    return taken


def choose(home: Home, skill: str, local: str, shared: str | None) -> None:
    """Map one own tool to one of the model's, or with None keep it out of the model."""
    db = home.db
    with db.transaction():
        defined = _require_model(home, skill)
        _verify_among(local, defined.own_names, f"the skill {skill!r}")
        if shared is not None:
            _verify_among(shared, defined.model_names, "the shared model")
        chosen = {**defined.chosen, local: shared}
        tools.save_agreement(db, skill, sorted(defined.agreed), chosen, reviewed=defined.reviewed)
        _record(db, skill, {"tool": local, "to": shared or "nothing"})


def reset(home: Home, skill: str) -> None:
    """Forget every choice, which leaves the matches by name."""
    with home.db.transaction():
        home.skills().require(skill)
        defined = tools_of(home.db, skill)
        tools.save_agreement(home.db, skill, sorted(defined.agreed), {}, reviewed=False)
        _record(home.db, skill, {"forgotten": len(defined.chosen)})


def _require_model(home: Home, skill: str) -> SkillTools:
    home.skills().require(skill)
    defined = tools_of(home.db, skill)
    if not defined.model:
        raise NotFoundError(str(defined.problem))
    return defined


def _verify_among(name: str, names: tuple[str, ...], owner: str) -> None:
    if name not in names:
        close = get_close_matches(name, names, n=1)
        raise NotFoundError(
            f"{owner} has no tool {name!r}" + (f"; did you mean {close[0]}?" if close else "")
        )


def _record(db: Database, skill: str, detail: dict[str, object]) -> None:
    journal.record(db, "tools mapped", skill, detail)
