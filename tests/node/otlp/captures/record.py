"""Records what a framework's instrumentor sends for one scripted run: record.py FRAMEWORK INSTRUMENTOR FILE.

Run it in an environment that has the framework and the instrumentor. The model is a mock on loopback.
"""

import gzip
import json
import os
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

REQUEST = "Move booking B-7 to Friday."
TURNS = [
    [("find_booking", {"booking": "B-7"}), ("list_slots", {"day": "Friday"})],
    [("move_booking", {"booking": "B-7"})],
    [("move_booking", {"booking": "B-7"})],
    [],
]
ANSWER = "Booking B-7 is now on Friday."
INSTRUMENTORS = {
    ("agents", "openinference"): ["openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor"],
    ("agents", "openllmetry"): ["opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor"],
    ("crewai", "openinference"): [
        "openinference.instrumentation.crewai:CrewAIInstrumentor",
        "openinference.instrumentation.openai:OpenAIInstrumentor",
    ],
    ("crewai", "openllmetry"): [
        "opentelemetry.instrumentation.crewai:CrewAIInstrumentor",
        "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
    ],
}
turns, attempts, bodies = iter(enumerate(TURNS)), [], []


def find_booking(booking: str) -> str:
    """Find a booking."""
    time.sleep(0.1)
    return "B-7 is on Monday."


def list_slots(day: str) -> str:
    """List free slots."""
    time.sleep(0.05)
    return "10:00 is free."


def move_booking(booking: str) -> str:
    """Move a booking."""
    attempts.append(booking)
    if len(attempts) == 1:
        raise RuntimeError("calendar is locked")
    return "Moved."


def model_reply(path):
    turn, wanted = next(turns, (len(TURNS), []))
    calls = [
        (f"call_{turn}{index}", {"name": name, "arguments": json.dumps(arguments)})
        for index, (name, arguments) in enumerate(wanted)
    ]
    if path.endswith("/responses"):
        text = [{"type": "output_text", "text": ANSWER, "annotations": []}]
        output = [{"type": "function_call", "call_id": id_, **call} for id_, call in calls] or [
            {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": text}
        ]
        fixed = {"object": "response", "created_at": 1, "tools": [], "tool_choice": "auto"}
        return {"id": f"resp_{turn}", "model": "mock", "output": output, "parallel_tool_calls": True, **fixed}
    message = {"role": "assistant", "content": None if calls else ANSWER}
    if calls:
        message["tool_calls"] = [{"id": id_, "type": "function", "function": call} for id_, call in calls]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {"id": f"chat_{turn}", "created": 1, "model": "mock", "choices": [choice], "usage": usage}


class Mock(BaseHTTPRequestHandler):
    def do_POST(self):
        body, reply = self.rfile.read(int(self.headers["content-length"])), b""
        if self.path == "/v1/traces":
            bodies.append(body)
        else:
            reply = json.dumps(model_reply(self.path)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


def run_agents():
    from agents import Agent, Runner, function_tool

    tools = [function_tool(tool) for tool in (find_booking, list_slots, move_booking)]
    Runner.run_sync(Agent(name="desk", instructions="Manage bookings.", tools=tools, model="mock"), REQUEST)


def run_crewai():
    from crewai import Agent, Crew, Task
    from crewai.tools import tool

    tools = [tool(function.__name__)(function) for function in (find_booking, list_slots, move_booking)]
    agent = Agent(role="desk", goal="Manage bookings", backstory="A clerk.", tools=tools, llm="gpt-4o-mini")
    Crew(agents=[agent], tasks=[Task(description=REQUEST, expected_output="A line", agent=agent)]).kickoff()


def main(framework, instrumentor, file):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    os.environ.update(
        OPENAI_API_KEY="none",
        OPENAI_BASE_URL=f"{address}/v1",
        OTEL_EXPORTER_OTLP_ENDPOINT=address,
        CREWAI_DISABLE_TELEMETRY="true",
        CREWAI_DISABLE_TRACKING="true",
        CREWAI_DISABLE_VERSION_CHECK="true",
        CREWAI_TRACING_ENABLED="false",
        ANONYMIZED_TELEMETRY="false",
        TRACELOOP_TELEMETRY="false",
    )
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    if framework == "agents":
        import_module("agents").set_trace_processors([])  # the default one uploads every trace
    for name in INSTRUMENTORS[framework, instrumentor]:
        module, _, kind = name.partition(":")
        getattr(import_module(module), kind)().instrument(tracer_provider=provider)
    {"agents": run_agents, "crewai": run_crewai}[framework]()
    provider.shutdown()
    # Tracebacks name local files. Filling in as many bytes keeps the protobuf's lengths right.
    local = re.compile(
        b"|".join(re.escape(str(path).encode()) for path in (sys.prefix, Path(__file__).parent))
    )
    Path(file).write_bytes(
        gzip.compress(local.sub(lambda found: b"_" * len(found[0]), b"".join(bodies)), mtime=0)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
