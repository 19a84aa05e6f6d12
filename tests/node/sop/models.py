"""A loopback mock of each provider's API. It checks the requests, and answers as a test scripts it."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonschema

from kp_node.procedures.llm.providers import LLMConfig

KEY = "sk-test-7f3a9c1e5b"
PROVIDERS = ("openai", "anthropic", "ollama")

DOCUMENT = """# Refunds

## Check

1. Look up the order of the zebrafish tank.
2. If the amount is over 500, ask a manager within 2 hours.

## 환불

1. 고객에게 결과를 알린다.
"""

_PATHS = {"openai": "/v1/chat/completions", "anthropic": "/v1/messages", "ollama": "/api/chat"}
_FIELDS = {
    "openai": {"model", "messages", "response_format", "store", "temperature"},
    "anthropic": {"model", "messages", "system", "max_tokens", "output_config"},
    "ollama": {"model", "messages", "format", "stream", "options"},
}


@dataclass
class Raw:
    status: int
    body: bytes = b"{}"
    headers: dict = field(default_factory=dict)


def node(step, instruction="", conditions=()):
    return {
        "step": step,
        "instruction": instruction,
        "conditions": [*conditions],
        "criteria": [],
        "tools": [],
    }


def faithful(text):
    """The tree of a model that keeps every line."""
    nodes = []
    for line in filter(None, text.split("\n")):
        if line.startswith("#"):
            nodes.append(node(line.lstrip("# ")))
        elif rule := re.search(r"If (.+), (.+) within (\d+) hours", line):
            condition = {"when": rule[1], "action": rule[2], "sla_min": 60 * int(rule[3])}
            nodes.append(node(line[0], line, [condition]))
        else:
            nodes.append(node(line[0], line))
    return {"name": "Refunds", "domain": "retail", "description": "How to refund", "decision_tree": nodes}


def verify_strict(schema):
    """Both hosted providers take only closed objects, and neither takes every keyword."""
    assert schema.keys() <= {
        *(
            "$defs",
            "$ref",
            "title",
            "type",
            "anyOf",
            "items",
            "properties",
            "required",
            "additionalProperties",
        )
    }
    if schema.get("type") == "object":
        assert schema["additionalProperties"] is False
        assert schema["required"] == list(schema["properties"])
    for child in (*schema.get("$defs", {}).values(), *schema.get("properties", {}).values()):
        verify_strict(child)
    for child in (*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())):
        verify_strict(child)


class Mock:
    """Each request takes the next of `script`, and then faithful trees.

    A step is "cut off", "refusal", "silence", a tree, a Raw answer, or a function that gives one of these.
    """

    def __init__(self, provider):
        self.provider, self.script = provider, []
        self.bodies, self.headers, self.faults, self.connections = [], [], [], 0
        self.is_ollama, self.shown = provider == "ollama", Raw(200, b'{"details": {}}')
        self._closing = threading.Event()
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def setup(self):
                mock.connections += 1
                super().setup()

            def do_GET(self):
                found = mock.is_ollama and self.path == "/api/version"
                self.reply(Raw(200, b'{"version":"0.12.6"}') if found else Raw(404))

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if mock.is_ollama and self.path == "/api/show":
                    self.reply(mock.shown if json.loads(body) == {"model": "m1"} else Raw(404))
                    return
                mock.bodies.append(body)
                mock.headers.append(self.headers)
                try:
                    answer = mock._answer(self.path, self.headers, json.loads(body))
                except Exception as fault:
                    mock.faults.append(fault)
                    answer = Raw(400)
                self.reply(answer)

            def reply(self, answer):
                if answer:
                    self.send_response(answer.status)
                    for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(answer.body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}" + "/v1" * (provider == "openai")
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()

    def use_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def config(self, **settings):
        return LLMConfig(**{"provider": self.provider, "model": "m1", "base_url": self.url} | settings)

    def configure(self, home, on_premises):
        declared = json.dumps([self.url + "/"] if on_premises else [])
        (home.path / "node.toml").write_text(
            f'[llm]\nprovider = "{self.provider}"\nmodel = "m1"\nbase_url = "{self.url}"\n'
            f"on_premises = {declared}\n"
        )

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.faults

    def _answer(self, path, headers, request):
        assert (path, headers["Content-Type"]) == (_PATHS[self.provider], "application/json")
        assert request.keys() <= _FIELDS[self.provider]
        schema = self._schema(headers, request)
        verify_strict(schema)
        step = self.script.pop(0) if self.script else faithful
        if callable(step):
            step = step(request["messages"][-1]["content"])
            if isinstance(step, dict):
                jsonschema.validate(step, schema)
        if step == "silence":
            self._closing.wait(10)
            return None
        return step if isinstance(step, Raw) else Raw(200, json.dumps(self._envelope(step)).encode())

    def _schema(self, headers, request):
        if self.provider == "openai":
            format_ = request["response_format"]
            assert (format_["type"], format_["json_schema"]["strict"]) == ("json_schema", True)
            assert request["store"] is False
            return format_["json_schema"]["schema"]
        if self.provider == "anthropic":
            assert headers["anthropic-version"] == "2026-10-21"
            assert request["max_tokens"] and [each["role"] for each in request["messages"]] == ["user"]
            assert request["output_config"]["format"]["type"] == "json_schema"
            return request["output_config"]["format"]["schema"]
        assert request["stream"] is False
        return request["format"]

    def _envelope(self, step):
        # A cut-off answer holds a valid tree, so that only its stop reason gives it away.
        cut, refused = step == "cut off", step == "refusal"
        text = "I cannot help" if refused else json.dumps(faithful("1. Look") if cut else step)
        if self.provider == "openai":
            message = {"content": None if refused else text, "refusal": text if refused else None}
            return {"choices": [{"message": message, "finish_reason": "length" if cut else "stop"}]}
        if self.provider == "anthropic":
            blocks = [{"type": "thinking", "thinking": "…"}, {"type": "text", "text": text}]
            reason = "max_tokens" if cut else "refusal" if refused else "end_turn"
            return {"type": "message", "content": blocks, "stop_reason": reason}
        return {"message": {"content": text}, "done": True, "done_reason": "length" if cut else "stop"}
