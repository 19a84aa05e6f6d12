"""Read a procedure document. Every refusal is a ValidationError that names the file and the cause."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kp_node.documents.document import ParseResult
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PROCEDURE_BYTES
from kp_runtime.inputs import open_input

Source = str | os.PathLike[str] | bytes
"""A file's path, or its content."""


def parse_docx(source: Source) -> ParseResult:
    from kp_node.documents.word.body import read_word

    return _parse(source, read_word)


def parse_pdf(source: Source) -> ParseResult:
    from kp_node.documents.pdf.confinement import read_confined

    return _parse(source, read_confined)


def parse_markdown(source: Source) -> ParseResult:
    from kp_node.documents.markdown import read_markdown

    return _parse(source, read_markdown)


def parse_document(path: str | os.PathLike[str]) -> ParseResult:
    """Read a file in the format that its extension names."""
    match Path(path).suffix.lower():
        case ".docx" | ".docm" | ".dotx" | ".doc":
            return parse_docx(path)
        case ".pdf":
            return parse_pdf(path)
        case ".md" | ".markdown" | ".txt":
            return parse_markdown(path)
    raise ValidationError(f"{path}: not a .docx, .pdf, .md or .txt file; save it as one of these")


def _parse(source: Source, read: Callable[[bytes], ParseResult]) -> ParseResult:
    stem = "" if isinstance(source, bytes) else Path(source).stem.encode(errors="replace").decode()
    name = "The document" if isinstance(source, bytes) else os.fspath(source)
    try:
        if not isinstance(source, bytes):
            with open_input(Path(source)) as file:
                source = file.read(MAX_PROCEDURE_BYTES + 1)
        if not source:
            raise ValidationError("the file is empty")
        if len(source) > MAX_PROCEDURE_BYTES:
            raise ValidationError(f"it is larger than {MAX_PROCEDURE_BYTES:,} bytes; split it")
        return replace(read(source), file_name=stem)
    except OSError as error:
        raise ValidationError(f"{name}: {error.strerror}") from None
    except ValidationError as error:
        raise ValidationError(f"{name}: {error}") from None
