"""Find conditions and their actions, in sentences and in tables."""

import re
from dataclasses import dataclass
from typing import Literal

from kp_node.documents.document import Table
from kp_node.documents.time_limits import deadlines, limits_in_cell
from kp_proto.limits import MAX_CONDITION_LENGTH

Role = Literal["step", "time", "condition", "action", "other"]
OTHERWISE = re.compile(
    r"(?i)(?:otherwise|else|if not|in all other cases"
    r"|그렇지 않으면|그 ?외(?:에는|의 경우(?:에는)?)?|아니면)(?=[,:]|$|(?<!not) )"
)

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|No|St)\.)\s+(?=[A-Z가-힣])"
    r"|;\s+(?=(?i:if|otherwise|else)\b)|,\s+(?=otherwise\b)"
)
_OPENER = r"(?:if|when|whenever|in case of|in the event (?:of|that)|should(?= (?:the|an?|any|you) ))"
_LEADING = re.compile(rf"(?i)(?:[^:,]{{1,40}}: |(?:but|however,|and) )?(?:{_OPENER} |(?=unless ))(.+)")
_THEN = re.compile(r"(?i),? then,? |\s*(?:→|->|=>|⇒)\s*")
_PAUSE = re.compile(r"[,:] ")
_GOES_ON = re.compile(
    r"(?i)(?:or|and|but|such as|for example|including|which)\b|e\.g\.|\d{4}\b"
    r"|(?:[\w-]+(?: [\w-]+)?, ){0,8}[\w-]+(?: [\w-]+)?,? (?:or|and) "
)
_NEXT_BRANCH = re.compile(r",? (?:and|but) (?=if )|(?<=[고며]),? (?=(?:\S+ ){0,4}(?:\S+면|경우\S*) )")
_MENTIONS_IF = re.compile(r"(?i)\bunless\b|\bif\b[^,]{0,200}, ")
_TRAILING = re.compile(r"(?i)(.+?),? (?:only )?if (.+)")
_ASKS = re.compile(r"(?i)\b(?:check|see|ask|determine|verify|confirm|decide|know|even|as)\b(?: \w+){0,2}$")
_KOREAN = re.compile(
    r"(?:만약 |만일 |다만,? |단, )?(.+?(?:"
    r"경우(?=에는|에|는|[ ,:])|(?<= )[시때](?=에는|에|는|[ ,:])|(?:발생|초과|미만|"
    r"이상|실패|필요|요청|위반|확인)시(?=에는|에|[ ,:])"
    r"|(?:[으이하되다라나리지치기않없같크르오우보내]면)(?=[ ,])"
    r"))(?:에는|에|는)?[,:]? (.+)"
)
_HEADERS: dict[Role, str] = {
    "step": r"^(?:steps?(?: no\.?| #)?|no\.?|#|seq\.?|단계|순서|순번|번호|연번)$",
    "time": r"\b(?:sla|time|timing|timeframe|timeline|deadline"
    r"|due|within|target|turnaround|by when|complete by|minutes|hours|days)(?![a-z])|기한|시한|시간|기간",
    "action": r"\b(?:actions?|then|response|do|resolution|procedure|handling|remedy"
    r"|decision|outcome|instructions?|task|treatment|solution|next step|escalate to|approver)\b"
    r"|조치|처리|대응|절차|방법|결재|승인|해결",
    "condition": r"\b(?:conditions?|if|when|situation|scenario|case|trigger|criteri\w+|severity|priority"
    r"|level|tier|amount|value|type|category|symptom|problem|issue|event|status"
    r"|risk|result|threshold|score)\b"
    r"|조건|상황|경우|구분|등급|유형|금액|기준|심각도|증상|사유|순위",
}
_PLAIN_HEADER = re.compile(
    r"(?i)conditions?|if\W*|when\W*|situation|scenario|case|trigger|조건|상황|경우|구분"
)
_LONGEST_HEADER = 200
_NOTHING = {"", "-", "–", "—", "n/a", "none", "없음", "해당 없음"}


@dataclass(frozen=True)
class Rule:
    condition: str
    action: str
    limits: list[float]
    """Every time limit that it states, in minutes."""
    details: str = ""
    """The other cells of its row."""
    unread_limit: str = ""


def rules_in(text: str) -> tuple[list[Rule], list[str]]:
    """The conditions of a paragraph, and the sentences that look like one but cannot be parted."""
    rules: list[Rule] = []
    unclear = []
    for sentence in _SENTENCE_END.split(text):
        if len(sentence) <= MAX_CONDITION_LENGTH and (parts := _parted(sentence)):
            condition, action = parts
            while (joint := _NEXT_BRANCH.search(action)) and (parts := _parted(action[joint.end() :])):
                rules.append(rule_of(condition, action[: joint.start()]))
                condition, action = parts
            rules.append(rule_of(condition, action))
        elif _LEADING.match(sentence) or _MENTIONS_IF.search(sentence):
            unclear.append(sentence)
    return rules, unclear


def rule_of(condition: str, action: str) -> Rule:
    action = action.strip().rstrip(".")
    limits = deadlines(action)
    unread = not limits and re.search(
        r"(?i)\bwithin\b.{1,20}\b(?:month|year|day|hour)|(?:개월|년) ?이내", action
    )
    return Rule(condition.strip(" ,"), action, limits, unread_limit=action if unread else "")


def lead_in(text: str) -> str | None:
    """The condition of a line such as "If the card is declined:", whose actions follow as a list."""
    last = _SENTENCE_END.split(text)[-1]
    if len(last) > MAX_CONDITION_LENGTH or not (found := re.fullmatch(r"(.+?)(?:,? then)?:|(.+경우)", last)):
        return None
    parts = _parted(f"{found[1] or found[2]}, …")
    return parts[0] if parts and parts[1] == "…" else None


def _parted(sentence: str) -> tuple[str, str] | None:
    if found := OTHERWISE.match(sentence):
        action = sentence[found.end() :].lstrip(",: ")
        return (found[0], action) if action else None
    if found := _LEADING.match(sentence):
        rest = found[1]
        pauses = (pause for pause in _PAUSE.finditer(rest) if not _is_inside_condition(rest, pause))
        cut = _THEN.search(rest)
        pause = next(pauses, None)
        # In "If A, do B, then do C" the condition ends at the comma.
        cut = pause if pause and (not cut or pause.start() < cut.start()) else cut
        return (rest[: cut.start()], rest[cut.end() :]) if cut and rest[cut.end() :] else None
    if found := _KOREAN.match(sentence):
        return found[1], found[2]
    if (found := _TRAILING.match(sentence)) and not _ASKS.search(found[1]):
        if _PAUSE.search(found[2]) or _THEN.search(found[2]):  # "Count it and if it is short, call us"
            return _parted(f"if {found[2]}") if re.search(r"\b(?:and|but|then|so)$", found[1]) else None
        return found[2].rstrip("."), found[1]
    return None


def _is_inside_condition(text: str, pause: re.Match[str]) -> bool:
    """Whether a comma parts the items of "lost, stolen or damaged", and not the condition from its action."""
    if text.count("(", 0, pause.start()) > text.count(")", 0, pause.start()):
        return True
    more = _GOES_ON.match(text, pause.end()) if pause[0] == ", " else None
    return bool(more and (_PAUSE.search(text, more.end()) or _THEN.search(text, more.end())))


def headed(table: Table) -> Table:
    """The table with a header, if its first row is really its first step or condition."""
    first, *others = table.headers
    if re.fullmatch(r"(?i)(?:step ?)?0?1(?:[.)]|단계)?", first):
        names = ["Step"]
    elif others and re.match(r"(?i)(?:if|when) \w+ \w+ \w", first):
        names = ["Condition", "Action"]
    elif max(map(len, table.headers)) > _LONGEST_HEADER:
        names = []
    else:
        return table
    return Table(names + [""] * (len(table.headers) - len(names)), [table.headers, *table.rows])


def roles_of(table: Table) -> list[Role]:
    # Korean forms space their headers out: "기 한".
    headers = [re.sub(r"(?<=[가-힣]) (?=[가-힣](?: |$))", "", header) for header in table.headers]
    roles: list[Role] = [
        next((role for role, pattern in _HEADERS.items() if re.search(pattern, header.lower())), "other")
        for header in headers
    ]
    # A table reads from its condition to its action, whatever the first column is called.
    if "condition" not in roles and "step" not in roles and "action" in roles[1:]:
        roles[0] = "condition"
    if "action" not in roles and "condition" in roles and "time" in roles:
        roles[roles.index("other" if "other" in roles else "time")] = "action"
    return roles


def rule_in_row(table: Table, roles: list[Role], row: list[str]) -> Rule | None:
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
    return Rule(condition, row[acting], limits or deadlines(row[acting]), details, unread)


def labelled(cells: list[tuple[str, str]]) -> str:
    return "; ".join(f"{header}: {text}" if header else text for header, text in cells if text)
