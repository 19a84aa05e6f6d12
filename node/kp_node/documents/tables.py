"""Tell what a table's columns are for, and read the rows of a decision table as conditions."""

import re
from typing import Literal

from kp_node.documents.conditions import Branch
from kp_node.documents.document import Table
from kp_node.documents.time_limits import deadlines, limits_in_cell

Role = Literal["step", "time", "condition", "action", "other"]
_HEADERS: dict[Role, str] = {
    "step": r"^(?:steps?(?: no\.?| #)?|no\.?|#|seq\.?|단계|순서|순번|번호|연번)$"
    r"|^(?:\w+ )?(?:phase|stage)\b",
    "time": r"\b(?:sla|time|timing|timeframe|timeline|deadline"
    r"|due|within|target|turnaround|by when|complete by|minutes|hours|days)(?![a-z])|기한|시한|시간|기간",
    "action": r"\b(?:actions?|then|response|do|resolution|procedure|handling|remedy"
    r"|decision|outcome|instructions?|task|treatment|solution|next step|escalate to|approver)\b"
    r"|조치|처리|대응|절차|방법|결재|승인|해결",
    "condition": r"\b(?:conditions?|if|when|situation|scenario|case|trigger|criteri\w+|severity|priority"
    r"|level|tier|amount|value|type|category|symptom|problem|issue|event|status"
    r"|cause|risk|result|threshold|score)\b"
    r"|조건|상황|경우|구분|등급|유형|금액|기준|심각도|증상|사유|순위",
}
_PLAIN_HEADER = re.compile(
    r"(?i)conditions?|if\W*|when\W*|situation|scenario|case|trigger|조건|상황|경우|구분"
)
_THRESHOLD = re.compile(r"(?i)[<>≤≥]|\b(?:over|under|above|below|up to|than)\b|이상|이하|초과|미만")
_LONGEST_HEADER = 200
_NOTHING = {"", "-", "–", "—", "n/a", "none", "없음", "해당 없음"}


def headed(table: Table) -> Table:
    """The table with a header, if its first row is really its first step, or too long for a header."""
    numbered = re.fullmatch(r"(?i)(?:step ?)?0?1(?:[.)]|단계)?", table.headers[0])
    if not numbered and max(map(len, table.headers)) <= _LONGEST_HEADER:
        return table
    return Table(["Step" if numbered else "", *[""] * (len(table.headers) - 1)], [table.headers, *table.rows])


def has_numbered_rows(grid: list[list[str]]) -> bool:
    """Whether each row starts with a numbered step, in a table that is no decision table."""
    numbered = len(grid) > 1 and all(re.match(r"\d{1,2}[.)] \w", row[0]) for row in grid[1:])
    return numbered and not {"condition", "action"} <= set(roles_of(Table(grid[0], grid[1:])))


def roles_of(table: Table) -> list[Role]:
    # Korean forms space their headers out: "기 한".
    headers = [re.sub(r"(?<=[가-힣]) (?=[가-힣](?: |$))", "", header) for header in table.headers]
    roles: list[Role] = [
        next((role for role, pattern in _HEADERS.items() if re.search(pattern, header.lower())), "other")
        if len(header.split()) < 6
        else "other"
        for header in headers
    ]
    # A first column of thresholds holds conditions, whatever it is called.
    if (
        roles[0] == "other"
        and "condition" not in roles
        and all(_THRESHOLD.search(row[0]) for row in table.rows)
    ):
        roles[0] = "condition"
    if "action" not in roles and "condition" in roles and "time" in roles:
        roles[roles.index("time")] = "action"
    return roles


def branch_in_row(table: Table, roles: list[Role], row: list[str]) -> Branch | None:
    cells = [cell for cell in zip(roles, table.headers, row, strict=True) if cell[2]]
    acting = roles.index("action")
    asked = [
        (header, text)
        for role, header, text in zip(roles[:acting], table.headers, row, strict=False)
        if role == "condition" and text
    ] or [(header, text) for role, header, text in cells if role == "condition"]
    if not asked or not row[acting]:
        return None
    condition = "; ".join(
        text if len(asked) == 1 or _PLAIN_HEADER.fullmatch(header) else f"{header}: {text}"
        for header, text in asked
    )
    timed = [
        (header, text) for role, header, text in cells if role == "time" and text.lower() not in _NOTHING
    ]
    if re.search(_HEADERS["time"], table.headers[acting].lower()):
        timed.append((table.headers[acting], row[acting]))
    limits = [limit for header, text in timed for limit in limits_in_cell(text, header)]
    used = {*asked, (table.headers[acting], row[acting])}
    details = labelled([(header, text) for _, header, text in cells if (header, text) not in used])
    unread = labelled(timed) if not limits else ""
    return Branch(condition, row[acting], limits or deadlines(row[acting]), details, unread)


def labelled(cells: list[tuple[str, str]]) -> str:
    return "; ".join(f"{header}: {text}" if header else text for header, text in cells if text)
