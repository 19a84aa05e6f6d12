"""The process that `read_confined` starts: a PDF on standard input, a REPLY on standard output."""

import resource
import sys
from contextlib import suppress

from kp_node.documents.pdf.confinement import REPLY, Reading
from kp_node.documents.pdf.furniture import without_furniture
from kp_node.documents.pdf.lines import lay_out
from kp_node.documents.pdf.pages import read_pages
from kp_node.documents.pdf.paragraphs import pieces_of
from kp_node.documents.pdf.streams import bound_streams
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PDF_MEMORY, MAX_PDF_SECONDS


def read(content: bytes) -> Reading | str:
    warnings: list[str] = []
    try:
        pages, metadata = read_pages(content, warnings)
        return pieces_of(lay_out(without_furniture(pages, warnings), warnings)), metadata, warnings
    except ValidationError as error:
        return str(error)


if __name__ == "__main__":
    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, MAX_PDF_SECONDS + 1),  # Ends this process even if its parent is gone
        (resource.RLIMIT_AS, MAX_PDF_MEMORY),
    ):
        with suppress(ValueError):  # The limit in force is lower already
            resource.setrlimit(kind, (most, most))
    bound_streams()
    sys.stdout.buffer.write(REPLY.dump_json(read(sys.stdin.buffer.read())))
