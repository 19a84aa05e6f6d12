"""Undo the disguises that a language model reads through. Every step keeps the line breaks where they are."""

import base64
import html
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_ESCAPE = re.compile(
    r"&(?:#[0-9]{1,12};?|#[xX][0-9a-fA-F]{1,12};?|[A-Za-z]{2,12};)"
    r"|(?:%[0-9a-fA-F]{2})+|(?:\\x[0-9a-fA-F]{2})+|\\u[0-9a-fA-F]{4}|\\[nt]"
)
_LOOK_ALIKES = dict(
    zip(
        "авекмнорстухѕіјԁԛԝһӏпгαβεικνορτυχγηɡɑıօոս’‘",
        "abekmhopctyxsijdqwhlnrabeikvoptuxyngaionu''",
        strict=True,
    )
)
_GREEK_CAPITALS = dict(zip("ΝΗΜΥΖ", "nhmyz", strict=True))
_LATIN_NAME = re.compile(r"(?:LATIN (?:\w+ )?LETTER(?: SMALL CAPITAL)?|INDICATOR SYMBOL LETTER) ([A-Z])\b")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}(?:\r?\n[A-Za-z0-9+/_-]{4,})*")
_HEX = re.compile(r"[0-9a-fA-F]{2}(?: ?[0-9a-fA-F]{2}){9,}")


def unescaped(text: str) -> str:
    """HTML entities, percent signs and backslash escapes, two layers deep."""
    return _ESCAPE.sub(_unescape, _ESCAPE.sub(_unescape, text))


def _unescape(found: re.Match[str]) -> str:
    escape = found[0]
    if escape[0] == "&":
        plain = html.unescape(escape)
    elif escape[1] == "u":
        plain = chr(int(escape[2:], 16))
    elif escape[1] in "nt":
        plain = " "
    else:
        plain = bytes.fromhex(escape.replace("%", "").replace("\\x", "")).decode(errors="replace")
    return plain.replace("\n", " ")


def folded(text: str) -> str:
    """Lower case, without accents or invisible characters, and with look-alike letters made Latin."""
    if text.isascii():
        return text.lower()
    # Composing is quadratic in a run of combining marks, so it comes after they have gone.
    return unicodedata.normalize("NFC", _NOT_ASCII.sub(lambda found: _fold(found[0]), text)).lower()


@lru_cache(maxsize=16384)
def _fold(character: str) -> str:
    if character in _GREEK_CAPITALS:
        return _GREEK_CAPITALS[character]
    parts = unicodedata.normalize("NFKD", character).casefold()
    if len(parts) > 4:  # a whole phrase in one ligature, which would only multiply the work
        return character
    visible = (
        c for c in parts if not unicodedata.combining(c) and unicodedata.category(c) not in ("Mn", "Cf")
    )
    return "".join(map(_latin, visible))


def _latin(character: str) -> str:
    named = _LATIN_NAME.search(unicodedata.name(character, ""))
    return _LOOK_ALIKES.get(character) or (named[1] if named else character)


def encoded_texts(text: str) -> Iterator[tuple[int, str]]:
    """The offset and the meaning of each run of Base64 or hexadecimal that spells text."""
    for found in _BASE64.finditer(text):
        digits = "".join(found[0].split())
        padded = digits[: -1 if len(digits) % 4 == 1 else None] + "=="
        if plain := _as_text(base64.urlsafe_b64decode(padded)):
            yield found.start(), plain
    for found in _HEX.finditer(text):
        if plain := _as_text(bytes.fromhex(found[0])):
            yield found.start(), plain


def _as_text(data: bytes) -> str:
    text = data.decode(errors="replace")
    return text if text.count("\ufffd") * 4 < len(text) else ""
