"""Find the conditions that sentences plainly state.

An agent acts on a condition, so a wrong one is worse than none: a sentence in doubt is only reported.
"""

import re
from dataclasses import dataclass

from kp_node.documents.time_limits import deadlines
from kp_proto.limits import MAX_CONDITION_LENGTH

OTHERWISE = re.compile(
    r"(?i)(?:otherwise|else|if not|in all other cases"
    r"|그렇지 않으면|그 ?외(?:에는|의 경우(?:에는)?)?|아니면)(?=[,:]|$|(?<!not) )"
)
_SENTENCE_END = re.compile(
    r"(?:(?<=[.!?])|(?<=[.!?][)”\"]))(?<!e\.g\.)(?<!i\.e\.)(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|No|St)\.)"
    r"\s+(?=[A-Z가-힣(])|;\s+(?=(?i:if|otherwise|else)\b)|,\s+(?=otherwise\b)"
    r"|,? (?:and|but) (?=if [^,]{1,200}, )"
)
_PREAMBLE = r"(?:[^:,]{1,40}: |(?:but|and|note|important) |(?:however|so|also|next|then|for this reason), )?"
_LEADING = re.compile(
    rf"(?i){_PREAMBLE}"
    r"(?:(?:if|(when|whenever)|in case(?: of)?|in the event(?: of| that)?|should(?= (?:the|an?|any|you) )) "
    r"|(?=unless ))(.+)"
)
_TRAILING = re.compile(rf"(?i){_PREAMBLE}([^,;:]+?),? (?:only )?if ([^,;:]+)")
_THEN = r",? then,? |\s*(?:→|->|=>|⇒)\s*"
_PAUSE = re.compile(rf"(?i)({_THEN})|[,:] ")
# After a comma, these show that the condition goes on, as in "lost, stolen or damaged".
_GOES_ON = re.compile(
    r"(?i)(?:or|and|but|such as|for example|including|which|like|especially|even)\b|e\.g\.|i\.e\.|\d{4}\b"
    r"|(?:[\w-]+(?: [\w-]+)?, ){0,8}[\w-]+(?: [\w-]+)?,? (or|and) "
)
# These name no state of affairs, or point at one outside the sentence.
_VAGUE = re.compile(
    r"(?i)(?:(?:it is |at all |deemed )?(?:so|not|yes|no|any|possible|necessary|needed|required|applicable"
    r"|appropriate|relevant|desired|available|known|present|feasible)(?: (?:to|for|by) .*)?"
    r"|you (?:wish|want|like|prefer|can|do)"
    r"|(?:this|that|it|they) (?:(?:should )?(?:happen|occur)s?|is the case|(?:is|are|does|do)(?: not|n.t)?))"
)
# After these verbs "if" means "whether".
_ASKS = re.compile(
    r"(?i)\b(?:check|see|ask|determin|verif|confirm|decid|know|find|identif|test|assess|evaluat|investigat"
    r"|look|watch|[ei]nquir|establish|validat|examin|wonder|clarif|understand)(?:e|y|s|es|ies|ed|ing)?\b"
    r"|\b(?:even|as|except|and|or|but|tell|consider|note|record|indicate|show|state|learn|sure|out)$"
)
_OBLIGES = re.compile(
    r"(?i)\b(?:must|shall|should|needs? to|ha(?:ve|s) to|please|is (?:recommended|best)|can be (?!used)\w+ed"
    r"|you (?:can|need))\b(?! (?:now |then )?(?:see(?! to)|notice|hear)\b)"
)
# What a person does, or what is done to a case, is the procedure's rule. What a machine does is not.
_PRESCRIBES = re.compile(
    r"(?i)\b(?:is|are) (?:\w+ly )?(?:(?!display|observ|expect)\w+ed|sent|paid|made|held|kept)\b"
    r"|\b(?:we|(?:manag|supervis|own|offic|approv|review|operat|engine|administrat|coordinat|command)e?[eo]r"
    r"|clerk|staff|team|lead|agent|analyst|technician|nurse|employee)s? (?:will \w+|(?!is|was|has)\w+s)\b"
)
_SUBJECT = re.compile(
    r"(?i)(?:the|an?|it|its|this|that|these|those|they|there|here|we|i|you|your|he|she|some|all|most|no|each"
    r"|and|or|but|which|such|for|in|on|as|with|to|what|how|who|why|where|when|\w{3,}ing)\b"
)
_DESCRIBES = re.compile(
    r"(?i)\b(?:is|are|was|were|will|would|may|might|can|could|has|(?<= )have|cannot|means)\b"
)
_SUBORDINATE = re.compile(
    r"(?i)[,;(]| (?:that|which|who|so|until|because|as|when|whether"
    r"|how|what|where|and|to|sure|before|after|while|once) "
)
_UNFINISHED = re.compile(r"(?i)(?:[:,]| (?:the|an?|to|and|or|of))$")
_HINT = re.compile(r"(?i)\b(?:if|unless)\b|^otherwise")
_ANSWER = re.compile(r"(?i)if (?:(so|yes)|not|no)[,:] (.+)")
_EXPECTS = re.compile(
    r"(?i)((?:the |your |an? )[\w ]{1,40}?) should (?!be |not |have )([^,]+?)(?: by itself| automatically)?"
    r"[,;.] if it (?:does not|doesn.t),? (.+)"
)
_KOREAN = re.compile(
    r"(?:만약 |만일 |다만,? |단, )?(.+?(?:"
    r"경우(?=에는|에|는|[ ,:])|(?<= )[시때](?=에는|에|는|[ ,:])|(?:발생|초과|미만|"
    r"이상|실패|필요|요청|위반|확인)시(?=에는|에|[ ,:])"
    r"|(?:[으이하되다라나리지치기않없같크르오우보내]면)(?=[ ,])"
    r"))(?:에는|에|는)?[,:]? (.+)"
)
_NEXT_KOREAN = re.compile(r"(?<=[고며]),? (?=(?:\S+ ){0,4}(?:\S+면|경우\S*) )")


@dataclass(frozen=True)
class Branch:
    condition: str
    action: str
    limits: list[float]
    """Every time limit that it states, in minutes."""
    details: str = ""
    """The other cells of its row."""
    unread_limit: str = ""


def branches_in(text: str, listed: list[str], after_branch: bool) -> tuple[list[Branch], list[str]]:
    """The conditions of a paragraph, and the sentences that may hold one but are in doubt.

    `listed` are the items under the paragraph, which are the action of "If the card is declined:".
    `after_branch` says whether an "Otherwise" at its start has a condition to refer to.
    """
    found, unclear, before = list[Branch](), [], ""
    for sentence in _SENTENCE_END.split(text):
        parts = _parted(sentence, before, after_branch) if len(sentence) <= MAX_CONDITION_LENGTH else None
        lead = re.fullmatch(r"(.+?)(?:,? then)?:|(.+경우)", sentence[:MAX_CONDITION_LENGTH])
        opening = _parted(f"{lead[1] or lead[2]}, do", "", after_branch) if lead and listed else None
        if opening and (opening[1] != "do" or _instructs(listed[0], by_anyone=True)):
            items = "; ".join(item.rstrip(".;") for item in listed)
            parts = opening[0], items if opening[1] == "do" else f"{opening[1].removesuffix(', do')}: {items}"
        while (
            parts
            and (joint := _NEXT_KOREAN.search(parts[1]))
            and (rest := _KOREAN.match(parts[1], joint.end()))
        ):
            found.append(_branch(parts[0], parts[1][: joint.start()]))
            parts = rest[1], rest[2]
        halved = (
            sentence.startswith("if") and not after_branch and _LEADING.match(before)
        )  # "If A and if B, C"
        if parts and not _UNFINISHED.search(parts[1]) and not halved:
            found.append(_branch(*parts))
        elif (hint := _HINT.search(sentence)) and not _ASKS.search(sentence[: hint.start()].strip()):
            unclear.append(sentence)
        before, after_branch = sentence, bool(parts)
    return found, unclear


def _branch(condition: str, action: str) -> Branch:
    limits = deadlines(action := action.strip().rstrip("."))
    unread = re.search(r"(?i)\bwithin\b.{1,20}\b(?:month|year|day|hour)|(?:개월|년) ?이내", action)
    return Branch(condition.strip(" ,"), action, limits, unread_limit=action if unread and not limits else "")


def _parted(sentence: str, before: str, after_branch: bool) -> tuple[str, str] | None:
    """A sentence's condition and action. `before` is the sentence before it."""
    if re.search(r"\?\W*_*$", sentence):
        return None
    if (found := _ANSWER.match(sentence)) and before.endswith("?"):
        parts = _answered(before, bool(found[1])), found[2]
    elif found := OTHERWISE.match(sentence):
        parts = found[0], sentence[found.end() :].lstrip(",: ")
        return parts if after_branch and _instructs(parts[1]) else None
    elif found := _EXPECTS.match(sentence) or _EXPECTS.match(f"{before} {sentence}"[:MAX_CONDITION_LENGTH]):
        parts = f"{found[1].lower()} does not {found[2]}", found[3]
    elif found := _LEADING.match(sentence):
        if not (pause := _end_of_condition(rest := found[2])):
            return None
        parts = rest[: pause.start()], rest[pause.end() :]
        if not _instructs(parts[1], by_anyone=not found[1]) or (found[1] and " " not in parts[0]):
            return None
    elif found := _KOREAN.match(sentence):
        return found[1], found[2]
    elif (found := _TRAILING.fullmatch(sentence)) and _instructs(found[1]) and not _ASKS.search(found[1]):
        parts = found[2].rstrip(".!"), found[1]
        # After a clause of its own, "if" may belong to that clause and not to the order.
        nested = re.search(r"(?i) (?:that|which|so|because|since|you (?:must|can|may))\b", parts[1])
        if nested or re.search(
            rf"(?i)(?<!or )\b(?:if|unless)\b|{_THEN}|^\S+$| and (?!the |it |you )", parts[0]
        ):
            return None
    else:
        return None
    whole = all(part.count("(") == part.count(")") and part.count("“") == part.count("”") for part in parts)
    return parts if whole and not _VAGUE.fullmatch(parts[0]) else None


def _end_of_condition(text: str) -> re.Match[str] | None:
    for pause in _PAUSE.finditer(text):
        bracketed = text.count("(", 0, pause.start()) > text.count(")", 0, pause.start())
        more = _GOES_ON.match(text, pause.end()) if pause[0] == ", " else None
        later = _PAUSE.search(text, more.end()) if more else None
        if not bracketed and not later:
            return pause
        if not bracketed and more and later and (more[1] == "and" or (more[1] and later[1])):
            break  # In "If A, stop and call us, then wait" the list may as well be the action
    return None


def _instructs(action: str, by_anyone: bool = False) -> bool:
    """Whether a clause says what to do. With `by_anyone`, "the manager signs it" and "it is refused" do."""
    clause = _SUBORDINATE.split(action)[0]
    if re.match(r"(?:must|shall|should|when|while)\b", opening := action[: len(clause) + 4]):
        return False  # Its subject stands before the condition, or it opens with a condition of its own
    imperative = clause and not (_SUBJECT.match(clause) or _DESCRIBES.search(clause))
    return bool(imperative or _OBLIGES.search(opening) or (by_anyone and _PRESCRIBES.search(opening)))


def _answered(question: str, yes: bool) -> str:
    """A short question as a statement. A longer one cannot be parsed safely, so it stays, with its answer."""
    if not (found := re.fullmatch(r"(?i)(is|are|does) ((?:the|your) \w+) (\w+)\?", question)):
        return f"{question} {'Yes' if yes else 'No'}"
    verb, subject, word = found[1].lower(), found[2], found[3]
    if verb == "does" and yes:
        return re.sub(r"(?<=[^aeiou])ys$", "ies", re.sub(r"(ch|sh|[sxo])s$", r"\1es", f"{subject} {word}s"))
    return f"{subject} {verb} {'' if yes else 'not '}{word}"
