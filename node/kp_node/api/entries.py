"""Stored units as the API shows them. A unit's JSON is copied as it is, never parsed and written again."""

import json

from starlette.responses import Response

from kp_node.store.units import Entry


class Json(str):
    """Text that is already JSON."""


def json_object(**members: object) -> Json:
    written = (
        f'"{name}":{value if isinstance(value, Json) else json.dumps(value)}'
        for name, value in members.items()
    )
    return Json(f"{{{','.join(written)}}}")


def json_response(status: int = 200, /, **members: object) -> Response:
    return Response(json_object(**members), status, media_type="application/json")


def entry_json(entry: Entry, **more: object) -> Json:
    return json_object(id=entry.id, **_about(entry), **more)


def items_json(entries: list[Entry]) -> Json:
    """The KnowledgePulse SDK reads an item as a unit and its CLI reads `item.unit`, so an item is both."""
    items = (f"{entry.json[:-1]},{json_object(**_about(entry))[1:]}" for entry in entries)
    return Json(f"[{','.join(items)}]")


def _about(entry: Entry) -> dict[str, object]:
    return {
        "unit": Json(entry.json),
        "skill": entry.skill,
        "privacy_level": entry.privacy_level,
        "visibility": entry.visibility,
        "created_at": entry.created_at,
        "updated_at": entry.updated_at,
    }
