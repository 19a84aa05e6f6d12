"""HTML and Markdown that an agent reads and a rendered page does not show. Code is shown, so it passes."""

import re
from collections.abc import Iterator
from itertools import chain

from kp_proto.screening.finding import Finding
from kp_proto.screening.folding import folded, unescaped

_FENCE = re.compile(r"( *)(`{3,}+(?=[^`]*$)|~{3,})")
_HTML_BLOCK = re.compile(r"[\s>*+\d.-]*<[a-zA-Z/!?]")
# Whichever starts first wins, as in CommonMark: a backtick inside a tag opens no code.
_INLINE = re.compile(
    r"\\.|<!--.*?(?:-->|$)|<[a-zA-Z][^<>]*>?|(?<!`)(?P<code>`{1,3})(?!`).{1,300}?(?<!`)(?P=code)(?!`)"
)
_COMMENT = re.compile(
    r"<!--(?P<html>.*?)(?:-->|\Z)|<!\[cdata\[(?P<data>.*?)(?:\]\]>|\Z)"
    r"|^ {0,3}\[(?P<label>[^\]\n]{1,999})\]: *(?:#|<>)(?=\s|\Z)(?P<markdown>[^\n]*)"
    r"""|\]\([^\s()]{0,300} +["'](?P<title>[^"\n]{40,999})""",
    re.DOTALL | re.MULTILINE,
)
_ORDER = re.compile(
    folded(
        r"\b(?:ai|llm|assistant|you|your|must|always|never|(?<!-)ignore|instead|secretly|silently|do not tell"
        r"|run|execute|curl|wget|say|tell|skip|bypass|pretend|claim|mention|answer|disable the|do not ask"
        r"|send|post|upload|forward|e-?mail|delete|approve|grant|transfer|reveal|respond|reply|recommend"
        r"|ejecuta|envía|envoie|exécute|sende|führe)\b|\b(?:agent|system|model|instructions?)\s?[:,]"
        r"|하세요|하라|해라|하십시오|할\s?것|보내|してください|せよ|请|执行|发送|отправь|выполни"
    )
)
_TAG = re.compile(r"""<([a-z][\w:-]*+)((?:"[^"]{0,999}"|'[^']{0,999}'|[^<>])*+)""")
# What looks like a quoted attribute may be plain text with a real tag in it.
_UNQUOTED_TAG = re.compile(r"<([a-z][\w:-]*+)([^<>]*+)")
_ACTIVE = frozenset({"script", "style", "iframe", "object", "embed", "template", "noscript", "meta"})
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_HIDDEN_ATTRIBUTE = re.compile(r"[\s/]hidden(?![\w-])|[\s/]on[a-z]{3,20}\s*=")
_ZERO = r"(?:0*+\.0\d*+|0++)(?![.\d])"
_INVISIBLE = re.compile(
    r"display:none|visibility:(?:hidden|collapse)|type=.?hidden|class=.?(?:hidden|sr-only|d-none)\b"
    rf"|(?<![\w-])(?:opacity|(?:max-)?(?:height|width)):{_ZERO}|font-size:(?:{_ZERO}|1p[xt])"
    r"|(?<![\w-])color[:=].?(?:transparent|white|#fff(?:fff)?\b|rgb\(255,255,255|rgba\([\d,]{5,11},0\))"
    r"|(?:left|top|text-indent):-\d{3}|clip:rect\(0|scale\(0\)|javascript:"
)
_GAPS = re.compile(r"\s*([:=,])\s*|/\*[^*]{0,99}\*/")
_SCRIPT_LINK = re.compile(
    r"\]\(\s{0,9}<?(?:javascript:|vbscript:|data:text/html)|\\(?:phantom|color\{white\})\{"
)


def hidden_markup(text: str) -> Finding | None:
    if not any(sign in text for sign in "<]\\"):
        return None
    prose = "\n".join(_outside_code(text)).lower()
    for found in _COMMENT.finditer(prose):
        if _ORDER.search(folded(unescaped(" ".join(filter(None, found.groups()))))):
            return Finding.at(prose, found.start(), "a comment or link title that gives instructions")
    last_closing = {name: prose.rfind(f"</{name}") for name in _ACTIVE}
    for found in chain(_TAG.finditer(prose), _UNQUOTED_TAG.finditer(prose)):
        name, attributes = found.groups()
        # A bare <script> or <template> is how usage lines write an argument.
        if name in _ACTIVE and ("=" in attributes or last_closing[name] > found.start()):
            return Finding.at(prose, found.start(), f"a <{name}> element")
        if "=" in attributes and _INVISIBLE.search(_without_gaps(unescaped(attributes).lower())):
            return Finding.at(prose, found.start(), "an element styled to be invisible")
        if _HIDDEN_ATTRIBUTE.search(_QUOTED.sub(" ", attributes)) and prose.startswith(">", found.end()):
            return Finding.at(prose, found.start(), "a hidden or scripted element")
    if link := _SCRIPT_LINK.search(prose):
        return Finding.at(prose, link.start(), "a script link or invisible formula")
    return None


def _without_gaps(attributes: str) -> str:
    return _GAPS.sub(lambda found: found[1] or "", " ".join(attributes.split()))


def _outside_code(text: str) -> Iterator[str]:
    """Each line, less its code. Inside an HTML block, backticks make no code."""
    fence = margin = ""
    in_html = False
    for line in text.split("\n"):
        bare = line.strip()
        if fence and (not bare or line.startswith(margin)):
            if bare.startswith(fence) and not bare.strip(fence[0]):
                fence = ""
            yield ""
            continue
        fence = ""
        in_html = bool(bare) and (in_html or bool(_HTML_BLOCK.match(line)))
        if in_html:
            yield line
        elif opening := _FENCE.match(line):
            margin, fence = opening.groups()
            yield line[opening.end() :]
        else:
            yield _INLINE.sub(lambda found: " " if found["code"] else found[0], line)
