"""Each skill's tools, and accepting or correcting their matches in the shared model."""

from collections import Counter

from starlette.responses import Response

from kp_node.console.visit import Routes, Visit
from kp_node.skills import matching
from kp_node.skills.mapping import tools_of
from kp_node.skills.readiness import readiness_of
from kp_proto.errors import NotFoundError

_PAGE_ROWS = 100
_FIRST_TO_LAST = ("proposed", "no match", "accepted", "kept out", "same name")


def list_(visit: Visit) -> Response:
    home = visit.home
    found = {name: (tools_of(home.db, name), readiness_of(home, name)) for name in home.skills().installed}
    return visit.page("tools", skills=found, policy=home.skills().policy)


def show(visit: Visit) -> Response:
    """What needs the closest look comes first: the proposals, from the least sure."""
    home, name = visit.home, visit.text("name")
    home.skills().require(name)
    defined = tools_of(home.db, name)
    matches = matching.matches_of(home, defined)
    matches.sort(key=lambda match: (_FIRST_TO_LAST.index(match.state), match.score or 0))
    first = visit.number("from") or 0
    return visit.page(
        "skill_tools",
        name=name,
        defined=defined,
        readiness=readiness_of(home, name),
        own={tool.name: tool for tool in defined.own},
        shared={tool.name: tool for tool in defined.model},
        states=Counter(match.state for match in matches),
        matches=matches[first : first + _PAGE_ROWS],
        first=first,
        page_rows=_PAGE_ROWS,
    )


def show_tool(visit: Visit) -> Response:
    name, local = visit.text("name"), visit.fields.get("local", "")
    defined = tools_of(visit.home.db, name)
    if local not in defined.own_names:
        raise NotFoundError(f"the skill {name!r} has no tool {local!r}")
    tool = defined.own[defined.own_names.index(local)]
    chosen = visit.fields.get("shared") or defined.mapping.get(local, "")
    return visit.page("tool", name=name, tool=tool, model=defined.model, chosen=chosen)


def accept(visit: Visit) -> Response:
    name = visit.text("name")
    taken = matching.accept(visit.home, name, shown=visit.text("shown") or "nothing")
    return visit.done(f"Accepted the model, with {len(taken)} proposed matches.", "/tools/skill", name=name)


def choose(visit: Visit) -> Response:
    name, local, shared = (
        visit.text("name"),
        visit.fields.get("local", ""),
        visit.fields.get("shared") or None,
    )
    matching.choose(visit.home, name, local, shared)
    done = f"Mapped {local} to {shared}." if shared else f"{local} is kept out of the shared model."
    return visit.done(done, "/tools/skill", name=name)


ROUTES: Routes = [
    ("GET", "/tools", list_),
    ("GET", "/tools/skill", show),
    ("GET", "/tools/tool", show_tool),
    ("POST", "/tools/accept", accept),
    ("POST", "/tools/map", choose),
]
