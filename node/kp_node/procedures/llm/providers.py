"""The shape of each provider's requests and answers."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ConfigDict, Field, SecretStr, model_validator
from pydantic.alias_generators import to_camel

from kp_node.base.config import ModelSettings, ProviderName
from kp_node.procedures.llm.draft import PROMPT, Draft, UnusableError, read_draft
from kp_proto.limits import MAX_NAME_LENGTH

Json = dict[str, Any]

_GEMINI = "https://generativelanguage.googleapis.com/"  # refuses any field that it does not know
_CUT_OFF = "its answer was cut off (lower llm.part_length)"


class LLMConfig(ModelSettings):
    """Which model to ask. The protocol's `apiKey` and `baseUrl` are taken as names too."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, hide_input_in_errors=True)

    provider: ProviderName
    model: str = Field(pattern=r"^[!-~]+$", max_length=MAX_NAME_LENGTH)
    api_key: SecretStr | None = Field(default=None, repr=False, exclude=True)
    """Unset, it is read from the environment when a request is sent."""

    @model_validator(mode="after")
    def _has_an_endpoint(self) -> Self:
        if not self.endpoint:
            raise ValueError(f"{self.provider} needs a base_url")
        return self

    @property
    def endpoint(self) -> str:
        return self.base_url or PROVIDERS[self.provider].base_url


class RefusedError(UnusableError):
    """The model declined, so asking again would only send the text again."""

    def __init__(self) -> None:
        super().__init__("it refused")


@dataclass(frozen=True)
class Provider:
    base_url: str
    path: str
    key_variable: str | None
    build: Callable[[LLMConfig, str, Json], Json]
    text_of: Callable[[Any], str]
    headers: Mapping[str, str] = field(default_factory=dict)

    def requests(self, config: LLMConfig, parts: list[str]) -> tuple[bytes, ...]:
        schema = Draft.model_json_schema()
        bodies = ({"model": config.model} | self.build(config, part, schema) for part in parts)
        return tuple(json.dumps(body, ensure_ascii=False).encode() for body in bodies)

    def draft_of(self, answer: bytes) -> Draft:
        try:
            return read_draft(self.text_of(json.loads(answer)))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise UnusableError("its answer was not in the provider's format") from None


def _messages(part: str) -> list[Json]:
    return [{"role": "system", "content": PROMPT}, {"role": "user", "content": part}]


def _sampling(config: LLMConfig) -> Json:
    return {} if config.temperature == "model" else {"temperature": config.temperature}


def _openai_request(config: LLMConfig, part: str, schema: Json) -> Json:
    format_ = {"type": "json_schema", "json_schema": {"name": "procedure", "strict": True, "schema": schema}}
    # Without `store`, the project's logging setting decides whether the document is kept there.
    keeping = {} if config.endpoint.lower().startswith(_GEMINI) else {"store": False}
    return {"messages": _messages(part), "response_format": format_, **keeping, **_sampling(config)}


def _openai_text(answer: Any) -> str:
    choice = answer["choices"][0]
    if choice["message"].get("refusal") or choice.get("finish_reason") == "content_filter":
        raise RefusedError
    if choice.get("finish_reason") == "length":
        raise UnusableError(_CUT_OFF)
    return str(choice["message"]["content"])


def _anthropic_request(config: LLMConfig, part: str, schema: Json) -> Json:
    # This version of the API has no temperature.
    return {
        "system": PROMPT,
        "messages": [{"role": "user", "content": part}],
        "max_tokens": 16_000,
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    }


def _anthropic_text(answer: Any) -> str:
    match answer["stop_reason"]:
        case "refusal":
            raise RefusedError
        case "max_tokens" | "model_context_window_exceeded":
            raise UnusableError(_CUT_OFF)
        case "schema_enforcement_failed":
            raise UnusableError("its answer did not follow the schema")
    return "".join(block["text"] for block in answer["content"] if block["type"] == "text")


def _ollama_request(config: LLMConfig, part: str, schema: Json) -> Json:
    # Ollama's default context is small. This one holds the prompt, the part and an answer twice its size.
    room = 2 * config.part_length + 2000
    options = {"num_ctx": config.part_length + 2000 + room, "num_predict": room, **_sampling(config)}
    return {"messages": _messages(part), "format": schema, "stream": False, "options": options}


def _ollama_text(answer: Any) -> str:
    if not answer["done"] or answer.get("done_reason") == "length":
        raise UnusableError(_CUT_OFF)
    return str(answer["message"]["content"])


PROVIDERS: dict[ProviderName, Provider] = {
    "openai": Provider(
        "https://api.openai.com/v1", "/chat/completions", "OPENAI_API_KEY", _openai_request, _openai_text
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        "/v1/messages",
        "ANTHROPIC_API_KEY",
        _anthropic_request,
        _anthropic_text,
        {"anthropic-version": "2026-10-21"},
    ),
    "ollama": Provider("", "/api/chat", None, _ollama_request, _ollama_text),
}
