"""Telling OTLP files from the other formats, cheaply."""

import re
from typing import Any

from kp_node.intake.otlp.from_json import GROUP_KEYS

# resource_spans and its length, then a resource with an attribute or none, or else scope_spans with a field.
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_REQUEST_START = re.compile(rb"\n%s(?:\n(?:\0|%s[\n\x10])|\x12%s[\n\x12])" % ((_LENGTH,) * 3))
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def is_otlp_document(value: dict[str, Any]) -> bool:
    return "messages" not in value and "@type" not in value and any(key in value for key in GROUP_KEYS)


def is_otlp_protobuf(head: bytes) -> bool:
    """Whether a file's first bytes, 64 or more, are those of a request and not JSON after blank lines."""
    return bool(_REQUEST_START.match(head) and _CONTROL.search(head[:512]))
