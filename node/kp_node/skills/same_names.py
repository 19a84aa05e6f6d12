"""Tool names that differ only in case, separators or a server's prefix, and so need nobody's review."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from kp_proto.tools import words_in

_PREFIXED = re.compile(r"(.+)(?:__|[./:]|-(?=[^-]*_))(.+)")


class _Name(NamedTuple):
    written: str
    whole: str
    """Without case and separators."""
    bare: str
    """Also without its server's prefix."""
    telling: str
    """`bare`, unless that is one word such as "search", which on two servers means two things."""


_Form = Callable[[_Name], str]
# The form of an own name and of a shared one that are compared, from the surest match to the least sure.
_STAGES: tuple[tuple[_Form, _Form], ...] = (
    (lambda name: name.written, lambda name: name.written),
    (lambda name: name.whole, lambda name: name.whole),
    (lambda name: name.bare, lambda name: name.whole),
    (lambda name: name.whole, lambda name: name.bare),
    (lambda name: name.telling, lambda name: name.telling),
)


def match_names(own: Collection[str], shared: Collection[str]) -> dict[str, str]:
    """Own name to shared name. Where a name could match two alike, it matches neither."""
    own_left, shared_left = _parse(own), _parse(shared)
    wholes = _unique(shared_left.values(), lambda name: name.whole)
    matches: dict[str, str] = {}
    for own_form, shared_form in _STAGES:
        targets = _unique(shared_left.values(), shared_form)
        for form, name in _unique(own_left.values(), own_form).items():
            if form in targets:
                matches[name] = targets[form]
                del own_left[name], shared_left[targets[form]]
    # Several servers may offer one tool, such as `gmail.send_email` and `outlook.send_email`.
    for left in own_left.values():
        if target := wholes.get(left.whole) or wholes.get(left.telling):
            matches[left.written] = target
    return matches


def bare_words(names: Collection[str]) -> dict[str, list[str]]:
    """The words of each name after its server's prefix, which may also be a first word that all share."""
    words = {name: words_in(found[2] if (found := _PREFIXED.fullmatch(name)) else name) for name in names}
    first_words = {tuple(each[:1]) if len(each) > 2 else None for each in words.values()}
    if len(words) > 2 and len(first_words) == 1 and None not in first_words:
        return {name: each[1:] for name, each in words.items()}
    return words


def _parse(names: Collection[str]) -> dict[str, _Name]:
    parsed = {}
    for name, words in bare_words(names).items():
        whole, bare = "".join(words_in(name.removeprefix("mcp_"))), "".join(words)
        parsed[name] = _Name(name, whole, bare, bare if len(words) > 1 else "")
    return parsed


def _unique(names: Iterable[_Name], form: _Form) -> dict[str, str]:
    holders = defaultdict(list)
    for name in names:
        holders[form(name)].append(name.written)
    return {key: found[0] for key, found in holders.items() if key and len(found) == 1}
