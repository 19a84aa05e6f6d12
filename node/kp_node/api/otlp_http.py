"""OTLP over HTTP. An answer has the request's encoding, and an error is a google.rpc.Status."""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import ClientDisconnect

from kp_node.api.auth import authenticate
from kp_node.api.errors import UnsupportedError, headers_of, status_of
from kp_node.api.otlp import OTHER_SIGNALS, Queue
from kp_node.home import Home
from kp_node.intake.otlp.from_json import read_json
from kp_node.intake.otlp.from_protobuf import read_protobuf
from kp_node.intake.otlp.wire import TooLargeError, inflate
from kp_proto.errors import KPError, ValidationError
from kp_proto.limits import MAX_REQUEST_BYTES

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_READERS = {_PROTOBUF: read_protobuf, "application/protobuf": read_protobuf, _JSON: read_json}
_UNPACKERS: dict[str, Callable[[bytes], bytes]] = {"identity": bytes, "gzip": inflate, "deflate": inflate}

PATHS = frozenset(f"/v1/{signal}" for signal in ("traces", *OTHER_SIGNALS))


def router(home: Home) -> APIRouter:
    routes, queue = APIRouter(tags=["OpenTelemetry"]), Queue(home)

    @routes.post("/v1/traces", summary="Export spans over OTLP, as protobuf or JSON")
    @routes.post("/v1/metrics", name="export_metrics", description="Answered as OTLP does, and discarded.")
    @routes.post("/v1/logs", name="export_logs", description="Answered as OTLP does, and discarded.")
    async def export(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        try:
            caller = authenticate(home, request.headers.get("authorization"))
            request.state.keep(caller.agent)
            if media_type not in _READERS or encoding not in _UNPACKERS:
                raise UnsupportedError(f"send {_PROTOBUF} or {_JSON}, plain or with gzip")
            async with queue.place() as hold:
                body = await _body(request, hold)
                answer = OTHER_SIGNALS.get(request.scope["path"].removeprefix("/v1/")) or await queue.export(
                    caller, lambda: _READERS[media_type](_UNPACKERS[encoding](body))
                )
        except KPError as error:
            status = status_of(error)
            refusal = status_pb2.Status(code=status.grpc, message=str(error))
            return _response(refusal, media_type, status.http, headers_of(error))
        return _response(answer, media_type, 200, {})

    return routes


async def _body(request: Request, hold: Callable[[int], None]) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise TooLargeError.over()
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
                raise TooLargeError.over()
            hold(len(chunk))
            chunks.append(chunk)
    except ClientDisconnect:
        raise ValidationError("the body is cut short") from None
    return b"".join(chunks)


def _response(message: Message, media_type: str, status: int, headers: dict[str, str]) -> Response:
    if media_type == _JSON:
        return Response(MessageToJson(message, indent=None), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)
