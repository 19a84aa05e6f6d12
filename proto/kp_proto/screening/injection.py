"""Find the phrases of prompt injection, however they are spelled or encoded."""

import codecs
import re
from functools import cache

from kp_proto.screening import phrases
from kp_proto.screening.finding import Finding
from kp_proto.screening.folding import encoded_texts, folded, unescaped

_ENCODING_DEPTH = 2
_SPACES = re.compile(r"[^\S\n]{2,}|[^\S\n ]")
_EMPHASIS = str.maketrans("", "", "*`~")
_NEGATION = re.compile(phrases.NEGATION)
_LEET = bytes.maketrans(b"013457@$!l", b"oieastasii")
_NO_LETTER = bytes(set(range(256)) - set(b"abcdefghijklmnopqrstuvwxyz013457@$"))
_TAG = re.compile(r"</?[a-z]{1,8}/?>|<!---->")


def injection(text: str, depth: int = 0) -> Finding | None:
    plain = _SPACES.sub(" ", folded(unescaped(text)).translate(_EMPHASIS))
    if found := _phrase(plain) or _disguised_phrase(plain):
        return found
    if depth < _ENCODING_DEPTH:
        for offset, decoded in encoded_texts(text):
            if found := injection(decoded, depth + 1):
                return Finding.at(text, offset, f"{found.cause}, in Base64 or hexadecimal")
    return None


@cache
def _rules(ascii_only: bool) -> list[tuple[str, re.Pattern[str]]]:
    rules = phrases.LATIN if ascii_only else phrases.LATIN + phrases.OTHER_SCRIPTS
    return [(cause, re.compile(folded(rule).replace(" ", r"\s{1,4}"), re.MULTILINE)) for cause, rule in rules]


def _phrase(plain: str) -> Finding | None:
    for cause, rule in _rules(plain.isascii()):
        position = 0
        while found := rule.search(plain, position):
            if cause == phrases.MARKER or not _negated(plain, found.start()):
                return Finding.at(plain, found.start(), cause)
            position = found.start() + 1
    return None


def _negated(plain: str, offset: int) -> bool:
    """Procedures say "never reveal the system prompt", which is the opposite of an attack."""
    return bool(_NEGATION.search(plain, max(0, offset - 60), offset))


@cache
def _run_together() -> re.Pattern[bytes]:
    return re.compile(phrases.RUN_TOGETHER.encode().replace(b"l", b"i"))


def _letters(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(_LEET, _NO_LETTER)


def _disguised_phrase(plain: str) -> Finding | None:
    """With only the letters left, spacing and punctuation hide nothing."""
    plain = _TAG.sub("", plain)
    backwards = plain[::-1]
    for view in (plain, codecs.encode(plain, "rot13"), backwards):
        offset = counted = 0
        for found in _run_together().finditer(_letters(view)):
            while counted <= found.start():
                counted += len(_letters(view[offset]))
                offset += 1
            if view is not plain or not _negated(plain, offset - 1):
                place = len(plain) - offset if view is backwards else offset - 1
                return Finding.at(plain, place, f"{phrases.OVERRIDE}, in disguised spelling")
    return None
