"""Getting traces to the node, or into the spool until it is back."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from kp_node.client.connection import Connection
from kp_node.client.spool import Spool
from kp_node.client.steps import Finished, log
from kp_proto.errors import NotFoundError, SanitizationError, ValidationError

_BATCH_TRACES = 100
_SKILL_SECONDS = 30  # how long the node's word on a skill holds


class _Parcel(NamedTuple):
    skill: str
    trace: dict[str, Any]


class _Skill(NamedTuple):
    captures: bool
    domain: str | None
    asked_at: float


class Delivery:
    """Its methods raise a KPError when the node cannot take traces now, and an OSError for the disk."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._spool = Spool(connection.identity)
        self._skills: dict[str, _Skill] = {}

    def send(self, recordings: Sequence[Finished]) -> None:
        self._send([_Parcel(recording.labels.skill, recording.trace()) for recording in recordings])

    def spool(self, recordings: Sequence[Finished]) -> None:
        lines = [
            json.dumps(_Parcel(recording.labels.skill, recording.trace())).encode()
            for recording in recordings
            if not self._spool.is_off(recording.labels.skill)
        ]
        if lines and (lost := len(lines) - self._spool.add(lines)):
            log.warning("%d traces were dropped: the spool in %s is full", lost, self._spool.folder)

    def send_spooled(self) -> bool:
        """Send the oldest file of the spool. Returns whether there was one."""
        if file := self._spool.oldest():
            with suppress(FileNotFoundError):  # another process has delivered it
                self._send(list(_parcels(file.read_bytes())))
                file.unlink()
        return file is not None

    def _send(self, parcels: list[_Parcel]) -> None:
        for name in dict.fromkeys(parcel.skill for parcel in parcels):
            skill = self._skill(name)
            traces = [parcel.trace for parcel in parcels if parcel.skill == name and skill.captures]
            for trace in traces:
                if "metadata" in trace:  # a chat log has none, and the node gives it the domain
                    trace["metadata"]["task_domain"] = skill.domain or "general"
            for start in range(0, len(traces), _BATCH_TRACES):
                self._post(name, traces[start : start + _BATCH_TRACES])

    def _post(self, skill: str, traces: list[dict[str, Any]]) -> None:
        try:
            answer = self._connection.request(
                "POST", "/v1/knowledge/batch", {"skill": skill}, {"units": traces}
            )
        except (ValidationError, SanitizationError) as error:
            if len(traces) > 1:
                self._post(skill, traces[: len(traces) // 2])
                self._post(skill, traces[len(traces) // 2 :])
                return
            answer = {"results": [{"error": str(error)}]}
        for trace, result in zip(traces, answer["results"], strict=True):
            if "error" in result:
                log.warning("the node rejected %s: %s", trace["id"], result["error"])

    def _skill(self, name: str) -> _Skill:
        now = time.monotonic()
        if name not in self._skills or now - self._skills[name].asked_at > _SKILL_SECONDS:
            try:
                data = self._connection.request("GET", f"/v1/skills/{quote(name, safe='')}")["data"]
                self._skills[name] = _Skill(data["knowledge_capture"], data.get("domain"), now)
            except (NotFoundError, ValidationError):
                log.warning("the node has no skill named %r, so its traces are private", name)
                self._skills[name] = _Skill(True, None, now)
            self._spool.remember(name, off=not self._skills[name].captures)
        return self._skills[name]


def _parcels(data: bytes) -> Iterator[_Parcel]:
    for line in filter(None, data.splitlines()):
        try:
            yield _Parcel(*json.loads(line))
        except (ValueError, TypeError):
            log.warning("a trace in the spool was cut short by a crash or a full disk, and is dropped")
