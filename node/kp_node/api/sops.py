"""The body that KnowledgePulse's `kp import --save` posts, which is not quite an ExpertSOP."""

import hashlib
import json
from uuid import UUID

from kp_node.intake.files import unit_of
from kp_proto.errors import Issue, ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.units import GENERAL_DOMAIN, Unit


def sop_of(value: object) -> Unit:
    """Fill in what that command leaves out. Its procedure is for this node's agents, and never leaves."""
    if not isinstance(value, dict) or value.get("@type") != "ExpertSOP":
        raise ValidationError.of(Issue("@type", "Input should be 'ExpertSOP'"))
    source, metadata = value.get("source"), value.get("metadata") or {}
    if not (isinstance(source, dict) and source.get("type") == "document_import" and type(metadata) is dict):
        return unit_of(value)
    # The id depends on the content alone, so that importing a document again stores nothing twice.
    digest = hashlib.sha256(
        json.dumps([value.get(key) for key in ("name", "decision_tree")]).encode()
    ).digest()
    defaults = {
        "task_domain": value.get("domain") or GENERAL_DOMAIN,
        "success": True,
        "quality_score": 0,
        "privacy_level": PrivacyLevel.PRIVATE,
        "visibility": Visibility.ORG,
    }
    return unit_of(
        {"id": f"kp:sop:{UUID(bytes=digest[:16], version=4)}"}
        | value
        | {"metadata": defaults | metadata, "source": source | {"type": "human_expert", "x_imported": True}}
    )
