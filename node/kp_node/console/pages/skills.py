"""Privacy per skill. A change is shown before it is made, and only what was shown is made."""

from contextlib import suppress

from starlette.responses import Response

from kp_node.admin.status import pending_skills
from kp_node.base.policy import Ceiling
from kp_node.console.visit import Routes, Visit
from kp_node.skills import changes, inbox
from kp_node.store import census, skills
from kp_proto.errors import ConflictError, KPError, ValidationError


def list_(visit: Visit) -> Response:
    home = visit.home
    return visit.page(
        "skills",
        installed=home.skills().installed,
        traces=census.traces(home.db),
        pending=pending_skills(home),
    )


def show(visit: Visit, problem: KPError | None = None) -> Response:
    name = visit.text("name")
    skill = visit.home.skills().require(name)
    return visit.page("skill", problem=problem, name=name, skill=skill, chosen=changes.chosen_policy(skill))


def show_effect(visit: Visit) -> Response:
    name = visit.text("name")
    try:
        wanted = _wanted(visit)
        change = changes.of_settings(visit.home, name, wanted)
    except ValidationError as error:
        return show(visit, error)
    effect = changes.effect_of(visit.home, change)
    return visit.page("skill_change", name=name, wanted=wanted, change=change, effect=effect)


def apply(visit: Visit) -> Response:
    home, name = visit.home, visit.text("name")
    wanted = _wanted(visit)
    with home.db.transaction():
        before = home.skills().require(name)
        after = skills.change(home.db, home.config.privacy, name, wanted)
        if changes.Change(before, after).digest != visit.text("shown"):
            raise ConflictError("the skill or node.toml changed after the preview, so nothing was applied")
    return visit.done(
        f"{name} is {after.policy.privacy_level}. What can leave: {after.policy.describe()}.", "/skills"
    )


def show_posted(visit: Visit) -> Response:
    id_ = inbox.find(visit.home.db, visit.text("id")).id
    posted = next(skill for skill in pending_skills(visit.home) if skill["id"] == id_)
    change = changes.of_replacement(visit.home, posted["text"])
    effect = change and changes.effect_of(visit.home, change)
    return visit.page("skill_posted", posted=posted, change=change, effect=effect)


def approve(visit: Visit) -> Response:
    return visit.done(f"Installed {inbox.approve(visit.home, visit.text('id')).name}.", "/skills")


def reject(visit: Visit) -> Response:
    inbox.reject(visit.home.db, visit.text("id"))
    return visit.done("The posted skill is discarded.", "/skills")


def _wanted(visit: Visit) -> Ceiling:
    """The form sends every setting. One that is left as it was must not become the operator's own limit."""
    present = changes.chosen_policy(visit.home.skills().require(visit.text("name"))).settings()
    typed: dict[str, object] = {name: visit.text(name) for name in present if visit.text(name)}
    for name in typed.keys() & {"epsilon", "delta"}:
        with suppress(ValueError):  # `parse` says what is wrong with it
            typed[name] = float(visit.text(name))
    wanted = Ceiling.parse({name: value for name, value in typed.items() if value != present[name]})
    if wanted == Ceiling():
        raise ValidationError("these are the present settings: change one to see its effect")
    return wanted


ROUTES: Routes = [
    ("GET", "/skills", list_),
    ("GET", "/skills/skill", show),
    ("GET", "/skills/change", show_effect),
    ("POST", "/skills/change", apply),
    ("GET", "/skills/posted", show_posted),
    ("POST", "/skills/approve", approve),
    ("POST", "/skills/reject", reject),
]
