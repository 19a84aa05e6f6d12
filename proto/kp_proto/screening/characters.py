"""Characters that a reader cannot see. Each passes only where a writing system or an emoji needs it."""

import unicodedata

import regex

from kp_proto.limits import MAX_GLYPH_VARIANTS
from kp_proto.screening.finding import Finding

_SUSPECT = regex.compile(
    r"[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}\ufff9-\ufffb]--[\t\n\r\f]]"
    # Word's bullets are private-use characters, so only a run of them is suspect.
    r"|\p{Co}{4}|\p{M}{16}",
    regex.V1,
)
_JOINING = r"[\p{scx=Arabic}\p{Syriac}\p{Nko}\p{Mongolian}\u0900-\u0dff\p{Myanmar}\p{Khmer}--\p{DI}]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}--\p{DI}]"
_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}--\p{DI}]"
_MARK = r"[\u200e\u200f\u061c]"
_REGIONS = "|".join("".join(chr(0xE0000 + ord(c)) for c in code) for code in ("gbeng", "gbsct", "gbwls"))
_NEEDED = regex.compile(
    "|".join(
        [
            r"\A\ufeff",
            r"(?<=[\p{Emoji}\p{Extended_Pictographic}--\p{ASCII}])[\ufe0e\ufe0f]",
            r"(?<=[0-9#*])\ufe0f\u20e3",
            r"(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)\u200d(?=\p{Extended_Pictographic})",
            rf"(?<=\U0001f3f4)(?:{_REGIONS})\U000e007f",
            # Persian typists often strike the half-space twice.
            rf"(?<={_JOINING})(?:\u200c\u200c?|\u200d)",
            rf"(?<!\p{{DI}})[\u200c\u200d](?={_JOINING})",
            rf"(?<={_UNSPACED})\u200b",
            r"(?<=\p{Mongolian})(?<!\p{DI})[\u180b-\u180f]",
            r"(?<=\p{Ll}|\p{Lu})\u00ad(?=\p{Ll})",
            rf"(?<!{_MARK}){_MARK}{{1,2}}(?:(?<={_RIGHT_TO_LEFT}.{{0,80}})|(?=.{{0,80}}{_RIGHT_TO_LEFT}))",
            r"(?<=\p{Han})(?P<variant>[\ufe00-\ufe02\U000e0100-\U000e011f])",
        ]
    ),
    regex.V1,
)


def hidden_character(text: str) -> Finding | None:
    position = variants = 0
    while found := _SUSPECT.search(text, position):
        needed = _NEEDED.match(text, found.start())
        variants += bool(needed and needed["variant"])
        if not needed or variants > MAX_GLYPH_VARIANTS:
            character = found[0][0]
            name = unicodedata.name(character, "a control or reserved character").lower()
            column = found.start() - text.rfind("\n", 0, found.start())
            return Finding.at(text, found.start(), f"U+{ord(character):04X} ({name}) in column {column}")
        position = needed.end()
    return None
