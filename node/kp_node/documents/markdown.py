"""Read CommonMark with tables. A plain text file reads the same way."""

import html
import re
from dataclasses import replace

from markdown_it import MarkdownIt
from markdown_it.token import Token

from kp_node.documents.document import BULLET, DocumentMetadata, ParseResult, quoted
from kp_node.documents.labels import split_label
from kp_node.documents.outline import Grid, Passage, Piece, check_size, flat, outline
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PROCEDURE_LENGTH
from kp_runtime.files import decode_text

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(\w[\w-]*:.*?)\n---[ \t]*$", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"<!--(.*?)(?:-->|\Z)", re.DOTALL)
# Only these are markup. Anything else in angle brackets is a placeholder, such as <order id>.
_TAG = re.compile(
    r"</?(?:b|i|u|p|br|em|strong|div|span|kbd|su[bp]|details|summary|t[dhr]|table|tbody|thead|[uo]l|li|h\d)"
    r"(?:\s[^<>]*)?/?>|<a (?:name|id)=[^<>]*>|</a>",
    re.IGNORECASE,
)
_LIST_INDENT = 36
_DEEPEST = 60


def read_markdown(content: bytes) -> ParseResult:
    if len(content) > MAX_PROCEDURE_LENGTH:
        raise ValidationError(f"it is larger than {MAX_PROCEDURE_LENGTH:,} bytes; split it")
    text = re.sub(r"\r\n?", "\n", decode_text(content))
    if "\0" in text:
        raise ValidationError("it is not UTF-8 text; save the file as UTF-8")
    check_size(text.count("\n") // 2, len(text))
    reader = _Reader(text.split("\n"))
    fields: dict[str, str] = {}
    if front := _FRONT_MATTER.match(text):
        fields = {
            key: value.strip("\"' ") for key, value in re.findall(r"(?m)^(title|author):(.*)", front[1])
        }
        reader.warnings.append(f"Left out the front matter: {quoted(front[1])}")
        text = "\n" * front[0].count("\n") + text[front.end() :]
    parser = MarkdownIt("commonmark", {"maxNesting": _DEEPEST, "inline_definitions": True})
    reader.read(parser.enable(["table", "strikethrough"]).parse(text))
    return outline(
        reader.pieces, DocumentMetadata(fields.get("title"), fields.get("author")), reader.warnings
    )


class _Reader:
    def __init__(self, source: list[str]) -> None:
        self.pieces: list[Piece] = []
        self.warnings: list[str] = []
        self._source = source
        self._numbers: list[int] = []  # The last number of each open list
        self._label = ""

    def read(self, tokens: list[Token]) -> None:
        grid: Grid = []
        for before, token in zip(tokens[-1:] + tokens, tokens, strict=False):
            if token.level >= _DEEPEST - 2:
                raise ValidationError("its lists or quotations are nested too deeply")
            match token.type:
                case "ordered_list_open" | "bullet_list_open":
                    self._numbers.append(-1)
                case "ordered_list_close" | "bullet_list_close":
                    self._numbers.pop()
                case "list_item_open":
                    # A list typed as 1, 1, 1 is shown as 1, 2, 3.
                    self._numbers[-1] = max(self._numbers[-1] + 1, int(token.info or 0))
                    self._label = f"{self._numbers[-1]}{token.markup}" if token.info else BULLET
                case "table_open":
                    self.pieces.append(grid := [])
                case "tr_open":
                    grid.append([])
                    self._check_row(token, len(grid[0]))
                case "inline" if before.type in ("th_open", "td_open"):
                    grid[-1].append(flat(self._lines(token)))
                case "inline" if before.type == "heading_open":
                    self._add(Passage(flat(self._lines(token)), level=int(before.tag[1])))
                case "inline":
                    for line in self._lines(token):
                        self._add(line)
                case "fence":
                    self._add(Passage(token.content, literal=True))
                case "code_block" | "html_block":  # In a typed procedure, an indented line is a sub-step.
                    for text in self._without_markup(token.content).splitlines():
                        self._add(Passage(text, indent=_LIST_INDENT * (token.type == "code_block")))
                case "definition" if token.map:  # Of a link, or a footnote of one word
                    self._add(Passage("\n".join(self._source[slice(*token.map)]), literal=True))

    def _add(self, passage: Passage) -> None:
        indent = passage.indent + _LIST_INDENT * max(0, len(self._numbers) - bool(self._label))
        self.pieces.append(replace(passage, label=self._label, indent=indent))
        self._label = ""

    def _check_row(self, row: Token, width: int) -> None:
        if row.map and width:
            line = self._source[row.map[0]].strip(" \t>").strip("|")
            if extra := " ".join(re.split(r"(?<!\\)\|", line)[width:]).strip():
                self.warnings.append(
                    f"Left out cells beyond the header on line {row.map[0] + 1}: {quoted(extra)}"
                )

    def _without_markup(self, text: str) -> str:
        self.warnings += [f"Left out a comment: {quoted(comment)}" for comment in _COMMENT.findall(text)]
        return html.unescape(_TAG.sub(" ", _COMMENT.sub("", text)))

    def _lines(self, inline: Token) -> list[Passage]:
        """A line starts a passage after a hard break or a bold line, or if it has a label or a tab."""
        lines: list[list[tuple[str, bool]]] = [[]]
        hard = {0}
        bold = struck = False
        link = ""
        for token in inline.children or []:
            match token.type:
                case "softbreak" | "hardbreak":
                    hard |= {len(lines)} if token.type == "hardbreak" else set()
                    lines.append([])
                case "strong_open" | "strong_close":
                    bold = token.nesting > 0
                case "s_open" | "s_close":
                    struck = token.nesting > 0
                case "link_open":
                    link = "" if token.markup == "autolink" else str(token.attrs["href"])
                case "link_close" if link and not link.startswith("#"):
                    lines[-1].append((f" ({link})", bold))
                case "image":
                    self.warnings.append(
                        f"Left out a picture: {quoted(token.content or str(token.attrs['src']))}"
                    )
                case "html_inline":
                    lines[-1].append((self._without_markup(token.content), bold))
                case "text" | "code_inline" if struck:
                    self.warnings.append(f"Left out struck-through text: {quoted(token.content)}")
                case "text" | "code_inline":
                    lines[-1].append((token.content, bold))
        passages: list[tuple[list[str], bool]] = []
        for number, runs in enumerate(lines):
            text = "".join(run for run, _ in runs)
            bold = all(strong for run, strong in runs if run.strip())
            if number in hard or passages[-1][1] or "\t" in text or split_label(text)[0]:
                passages.append(([], bold))
            passages[-1][0].append(text)
        return [Passage(" ".join(texts), bold=bold) for texts, bold in passages]
