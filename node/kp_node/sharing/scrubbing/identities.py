"""The stripped author's and agent's names, where they recur in the text."""

import re
from collections.abc import Iterable

from kp_proto.errors import Issue, ValidationError
from kp_proto.limits import MAX_IDENTITIES, MAX_IDENTITY_LENGTH

# Words that name nobody, and that a procedure needs.
_COMMON = re.compile(
    r"(?i)anonymous|unknown|unspecified|none|imported|default|expert|human|agent|author|user|admin|bot|team|support"
    r"|community|contributors?|the|and|inc|ltd|llc|labs?|code|skills?|senior|lead|manager|customer|service|com|org"
)
_WORD = re.compile(r"[^\W_]+")


def recurrences(people: Iterable[str], ids: Iterable[str]) -> re.Pattern[str]:
    """Match each name and id, however its words are joined, and each capitalised word of a person's name."""
    people = set(people)
    identities = people | set(ids)
    if len(identities) > MAX_IDENTITIES or any(len(name) > MAX_IDENTITY_LENGTH for name in identities):
        limit = f"at most {MAX_IDENTITIES} names and ids, of {MAX_IDENTITY_LENGTH} characters each"
        raise ValidationError.of(Issue("", f"To be shared, a unit may list {limit}"))
    shapes = set()
    for identity in identities:
        name = identity.rpartition(":")[2] if identity.startswith("kp:") else identity
        for form in {identity, name, *re.split(r"[,;<>()@]", name)}:
            words = _WORD.findall(form)
            if _is_telling("".join(words)) and not all(map(_COMMON.fullmatch, words)):
                shapes.add("(?i:" + r"[\W_]{0,3}".join(words) + ")")
        if identity in people:
            words = _WORD.findall(re.split(r"[<(@]", name)[0])
            shapes |= {
                word[0].upper() + word[1:]
                for word in words
                if _is_telling(word) and not _COMMON.fullmatch(word)
            }
    longest_first = "|".join(sorted(shapes, key=lambda shape: (-len(shape), shape))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9])(?:{longest_first})(?![A-Za-z0-9])")


def _is_telling(word: str) -> bool:
    """A short id such as `7` or `a1` would match amounts and step numbers."""
    return len(word) >= (6 if word.isdigit() else 3 if word.isascii() else 2)
