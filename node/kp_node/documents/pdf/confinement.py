"""Read a PDF in a process of its own, whose memory and time are bounded.

A PDF is a program, and a few bytes of it can ask a reader for any amount of either.
"""

import os
import subprocess
import sys

from pydantic import TypeAdapter

from kp_node.documents.document import DocumentMetadata, ParseResult
from kp_node.documents.outline import Piece, outline
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PDF_MEMORY, MAX_PDF_SECONDS

Reading = tuple[list[Piece], DocumentMetadata, list[str]]
REPLY: TypeAdapter[Reading | str] = TypeAdapter(Reading | str)
"""What the reading process prints: what it read, or why it refuses."""


def read_confined(content: bytes) -> ParseResult:
    if b"%PDF-" not in content[:1024]:
        raise ValidationError("it is broken or not a PDF; export it again")
    command = [sys.executable, "-P", "-m", "kp_node.documents.pdf"]
    # The reader has no use for the API keys in the environment.
    settings = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
    try:
        reader = subprocess.run(
            command, input=content, env=settings, capture_output=True, timeout=MAX_PDF_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ValidationError(f"it takes more than {MAX_PDF_SECONDS} s to read; split it") from None
    if reader.returncode:
        raise ValidationError(
            f"it is broken, or its drawings take more than {MAX_PDF_MEMORY:,} bytes to read; export it again"
        )
    reply = REPLY.validate_json(reader.stdout)
    if isinstance(reply, str):
        raise ValidationError(reply)
    return outline(*reply)
