"""Templates, and the few ways in which they write values. Everything is escaped."""

import json
import re
import shlex
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import QueryParams
from starlette.responses import HTMLResponse, Response

from kp_node.api.errors import error_response
from kp_node.api.guard import CONSOLE
from kp_node.audit import wording
from kp_node.skills.changes import held_back
from kp_proto.errors import KPError
from kp_runtime.terminal import plain


def link(path: str, /, **query: object) -> str:
    given = QueryParams({name: value for name, value in query.items() if value not in (None, "")})
    return f"{CONSOLE}{path}?{given}" if given else f"{CONSOLE}{path}"


def page(template: str, problem: KPError | None, **values: object) -> Response:
    html = templates.get_template(f"{template}.html").render(problem=problem, **values)
    return HTMLResponse(
        html.encode(errors="replace"), error_response(problem).status_code if problem else 200
    )


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _sentence(message: object) -> Markup:
    """One of the node's messages, with what it puts in backticks set as code."""
    text = str(message)
    parts = (text[:1].upper() + text[1:].removesuffix(".") + ".").split("`")
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if index % 2 else part for index, part in enumerate(parts))


def _labelled(rows: Markup, columns: list[str]) -> Markup:
    """Give each cell its column's heading, which a narrow screen shows beside it. Text is escaped by now."""
    labels = cycle(Markup(' data-label="{}"').format(column.lstrip("#")) for column in columns)
    return Markup(re.sub(r"<t[dh]\b", lambda cell: cell[0] + str(next(labels)), rows))


def _exact(text: str) -> str:
    """Spell out the characters that could hide or reorder text that is up for approval."""
    return "\n".join(map(plain, text.split("\n")))


templates = Environment(
    loader=PackageLoader("kp_node.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"held_back": held_back, "link": link, "wording": wording}
templates.filters |= {
    "argument": shlex.quote,
    "counted": wording.counted,
    "exact": _exact,
    "figure": "{:,}".format,
    "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "labelled": _labelled,
    "percent": "{:.1%}".format,
    "sentence": _sentence,
    "short": lambda value: f"{value:.4g}" if isinstance(value, float) else value,
    "size": wording.size_of,
    "time": wording.time_of,
}
