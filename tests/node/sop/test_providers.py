import json

import pytest

from kp_node.procedures.llm.providers import PROVIDERS, LLMConfig


@pytest.mark.parametrize(
    ("base_url", "store"),
    [
        ("https://api.openai.com/v1", False),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "absent"),
    ],
)
def test_only_gemini_is_not_asked_to_keep_no_copy(base_url, store):
    [body] = PROVIDERS["openai"].requests(
        LLMConfig(provider="openai", model="m", base_url=base_url), ["text"]
    )
    assert json.loads(body).get("store", "absent") == store
