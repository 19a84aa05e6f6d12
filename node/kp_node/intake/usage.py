"""Token usage, which each provider reports under its own names."""

from typing import Any

from kp_proto.units import JsonObject

_INPUT = (
    *("prompt_tokens", "input_tokens", "promptTokens", "inputTokens"),
    *("promptTokenCount", "prompt_token_count", "request_tokens", "input"),
)
_OUTPUT = (
    *("completion_tokens", "output_tokens", "completionTokens", "outputTokens"),
    *("candidatesTokenCount", "candidates_token_count", "response_tokens", "output"),
)
_CACHED = (
    *("cached_tokens", "cached_input_tokens", "cachedInputTokens", "cache_read_tokens", "cache_read"),
    *("cachedContentTokenCount", "cached_content_token_count", "cached"),
)
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
# Anthropic, Bedrock and Langfuse count these apart from the input, and Gemini its thoughts apart from output.
_READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens", "input_cached_tokens", "input_cache_read")
_WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens", "input_cache_creation")
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count", "thoughts", "output_reasoning_tokens")
_MAX_COUNT = 10**12


class UsageTotal:
    def __init__(self) -> None:
        self.input = self.output = self.cached = self.calls = 0

    def add(self, usage: object) -> None:
        """Add what one call to a model used. Anything that is not a count of tokens is ignored."""
        if not isinstance(usage, dict):
            return
        read = _count(usage, _READ_APART)
        apart = 0 if "prompt_tokens" in usage else read + _count(usage, _WRITTEN_APART)
        input_tokens = _count(usage, _INPUT) + apart
        output_tokens = _count(usage, _OUTPUT) + _count(usage, _THOUGHTS)
        if input_tokens or output_tokens:
            details = next(filter(None, map(usage.get, _DETAILS)), None)
            self.input += input_tokens
            self.output += output_tokens
            self.cached += read or _count(usage, _CACHED) or _count(details, _CACHED)
            self.calls += 1

    def fields(self) -> JsonObject | None:
        """The value of a trace's `x_token_usage`."""
        if not self.calls:
            return None
        return {
            "input_tokens": self.input,
            "output_tokens": self.output,
            "cached_tokens": self.cached,
            "model_calls": self.calls,
        }


def _count(usage: Any, keys: tuple[str, ...]) -> int:
    for key in keys if isinstance(usage, dict) else ():
        if type(value := usage.get(key)) in (int, float) and 0 < value < _MAX_COUNT:
            return int(value)
    return 0
