"""Text as words for FTS5, which stems English and splits at spaces and punctuation.

Korean attaches particles to words, and Chinese and Japanese have no spaces, so those scripts are indexed as
overlapping pairs of characters. A word is then found inside a longer one, even when it has two syllables.
Thai, Lao, Burmese and Khmer have no spaces either, and few letters, so they get runs of two and three.
"""

import re
import unicodedata
from collections.abc import Iterable

from kp_proto.limits import MAX_INDEXED_LENGTH

_HANGUL, _HAN, _KANA = "가-힣", "\u3400-\u9fff", "\u3041-\u3096\u30a1-\u30fa\u30fc"
_PAIRED = re.compile(f"[{_HANGUL}]+|[{_HAN}{_KANA}]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_THAI_LAO, _BURMESE = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece", "\u1000-\u103f\u1050-\u108f"
_UNSPACED = re.compile(f"[{_THAI_LAO}{_BURMESE}\u1780-\u17d3]+")
_PRIVATE_USE = 0xF0000
_WORD = re.compile(f"{_PAIRED.pattern}|[^\\W_{_HANGUL}{_HAN}{_KANA}]+")
_ESCAPE = re.compile(r"\\u([0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2})|\\[nrt]")

_PARTICLE = (
    "(?:들?(?:에서|에게|한테|께서|으로|부터|까지|처럼|보다|이랑|이나|[에로와과랑])[은는도만의]?"
    "|들?[이가을를은는의도만]|들)"
)
_VERB_ENDING = (
    "(?:[하되](?:다|고|는|기|면|려면|세요|나요)"
    "|[했됐](?:다|어요|습니다|나요)|[합됩입]니다|해(?:요|줘|주세요))"
)
_SUFFIX = re.compile(f"{_PARTICLE}|{_VERB_ENDING}")
_STEM = re.compile(f"(..+?)(?:{_SUFFIX.pattern})?")
# After one syllable, 이, 가, 과 and the like more often end a noun (나이, 휴가, 사과) than follow one.
_SHORT_STEM = re.compile("(.)(?:[을를은는에]|에서|으로)")


def indexed_words(texts: Iterable[str]) -> str:
    text = " ".join(_shortened(list(texts)))
    if "\\" in text:  # tools often answer in JSON, whose escapes hide words
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    if not text.isascii():
        text = _PAIRED.sub(lambda run: f" {' '.join(_indexed_run(run[0]))} ", _normalised(text))
        text = with_unspaced_as_grams(text)
    return " ".join(dict.fromkeys(text.replace("\0", " ").split()))


def with_unspaced_as_grams(text: str) -> str:
    return _UNSPACED.sub(lambda run: f" {' '.join(_grams(run[0], 2) + _grams(run[0], 3))} ", text)


def match_expression(text: str) -> str:
    """An FTS5 expression for units with all of the words. Only letters and digits get in, quoted."""
    text = _normalised(text)
    terms = [f'"{gram}"' for run in _UNSPACED.findall(text) for gram in _grams(run, 3)]
    text = _UNSPACED.sub(" ", text)
    for found in _WORD.finditer(text):
        word = found[0]
        if not _PAIRED.fullmatch(word):
            terms.append(f'"{word}"')
        elif not (text[found.start() - 1 : found.start()].isalnum() and _SUFFIX.fullmatch(word)):  # API를
            terms.append(_paired_term(word))
    return " AND ".join(dict.fromkeys(terms))


def _shortened(texts: list[str]) -> list[str]:
    """Cut the longest texts to fit, so that one huge tool output hides nothing that follows it."""
    if sum(map(len, texts)) <= MAX_INDEXED_LENGTH:
        return texts
    room, kept = MAX_INDEXED_LENGTH, list[str]()
    for text in sorted(texts, key=len):
        kept.append(text[: room // (len(texts) - len(kept))])
        room -= len(kept[-1])
    return kept


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(max(1, len(run) - 1))]


def _grams(run: str, length: int) -> list[str]:
    """FTS5 would split at vowel signs and tone marks, so each character becomes a private-use one."""
    shifted = "".join(chr(_PRIVATE_USE + ord(character)) for character in run)
    return [shifted[start : start + length] for start in range(max(1, len(run) - length + 1))]


def _indexed_run(run: str) -> list[str]:
    singles = [run[0]] if _SUFFIX.fullmatch(run, 1) else _IDEOGRAPH.findall(run)
    return _pairs(run) + singles


def _paired_term(word: str) -> str:
    if short := _SHORT_STEM.fullmatch(word):
        return f'"{short[1]}"'
    stem = _STEM.fullmatch(word)
    return " AND ".join(f'"{pair}"' for pair in _pairs(stem[1] if stem else word))
