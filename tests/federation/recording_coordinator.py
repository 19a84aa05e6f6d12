"""`kp-coordinator`, with everything that reaches either port appended to the file that $RECORDING names."""

import json
import os
from pathlib import Path

import grpc
import uvicorn

from kp_coordinator.cli import main


def record(call, headers, body):
    with Path(os.environ["RECORDING"]).open("a") as file:
        file.write(json.dumps({"call": call, "headers": repr(headers), "body": body.hex()}) + "\n")


def recording(app):
    async def wrapped(scope, receive, send):
        chunks = []

        async def receive_and_record():
            message = await receive()
            if message["type"] == "http.request":
                chunks.append(message["body"])
                if not message.get("more_body"):
                    record(scope["path"], (scope["query_string"], scope["headers"]), b"".join(chunks))
            return message

        await app(scope, receive_and_record, send)

    return wrapped


class Recorder(grpc.aio.ServerInterceptor):
    async def intercept_service(self, continuation, details):
        handler = await continuation(details)

        def deserialise(body):
            record(details.method, details.invocation_metadata, body)
            return handler.request_deserializer(body) if handler.request_deserializer else body

        return handler._replace(request_deserializer=deserialise)


if __name__ == "__main__":
    configure, serve = uvicorn.Config.__init__, grpc.aio.server
    uvicorn.Config.__init__ = lambda self, app, **options: configure(self, recording(app), **options)
    grpc.aio.server = lambda **options: serve(**options, interceptors=[Recorder()])
    main()
