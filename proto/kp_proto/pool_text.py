"""What a pool entry must be. Its sender, the coordinator and every receiver each check."""

import json
import re

from kp_proto.screening import screen_text, screen_value
from kp_proto.wire.pool_pb2 import KIND_SKILL, Kind

ENTRY_ID = re.compile(r"kp:(pattern|sop|skill):[0-9a-f]{32}")


def screen_entry(kind: Kind, content: str) -> None:
    if kind == KIND_SKILL:
        screen_text(content)
    else:
        screen_value(json.loads(content))
