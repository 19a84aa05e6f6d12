import hashlib
import json
import re
import socket
import tarfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_node.sharing.scrubbing import Removal, scrub_skill, scrub_unit
from kp_proto.errors import ValidationError
from kp_proto.skill_md import parse_skill
from kp_proto.units import CONTEXT, load_unit, parse_unit
from tests.reference import DATA, needs_data

CASES = yaml.safe_load(Path(__file__).with_name("scrubbing_cases.yaml").read_text("utf-8").replace("¦", ""))
MARKED = re.compile("«(.*?)»", re.DOTALL)
MAIL = "kim@example.kr"
quick = settings(max_examples=100, derandomize=True, deadline=None)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("scrubbing called out"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("scrubbing looked a host up"))


def unit(kind, prefix, text, **fields):
    metadata = {
        "created_at": "2026-03-01T12:34:56Z",
        "agent_id": "kp:agent:acme-7",
        "framework": "LEAK",
        "validated_by": ["kp:validator:LEAK"],
        "task_domain": text,
        "success": True,
        "quality_score": 0.9,
        "visibility": "network",
        "privacy_level": "aggregated",
        "x_note": "LEAK",
    }
    head = {"@context": CONTEXT, "@type": kind, "id": f"kp:{prefix}:LEAK", "x_skill": "LEAK"}
    return parse_unit(head | {"name": text, "metadata": metadata} | fields)


def sop(text="Check", expert="kp:expert:jane-doe", **node):
    full = {
        "step": text,
        "instruction": text,
        "criteria": {text: text, "x_note": "LEAK"},
        "conditions": {text: {"action": text, "sla_min": 30, "x_note": "LEAK"}},
        "tool_suggestions": [{"name": text, "when": text, "x_note": "LEAK"}],
    }
    return unit(
        "ExpertSOP",
        "sop",
        text,
        domain=text,
        source={"type": "human_expert", "expert_id": expert, "credentials": ["kp:sbt:LEAK"]},
        decision_tree=[full | node],
        validation={"test_cases": [{"input": {"a": "LEAK"}, "expected_output": {}}]},
    )


def pattern(text="Check", template=None):
    template = template or {text: [{"a": text, "x_note": "LEAK"}]}
    tool = {"name": text, "query_template": text, "input_template": template, "x_note": "LEAK"}
    return unit(
        "ToolCallPattern",
        "pattern",
        text,
        description=text,
        trigger_conditions={"task_types": [text], "required_tools": [text]},
        tool_sequence=[{"step": text, "execution": "parallel", "tools": [tool], "condition": text}],
        performance={"avg_ms": 1200, "success_rate": 0.9, "uses": 40},
    )


def instruction(text, **more):
    return load_unit(scrub_unit(sop(instruction=text, **more)).content).decision_tree[0].instruction


def template(value):
    return load_unit(scrub_unit(pattern(template=value)).content).tool_sequence[0].tools[0].input_template


@pytest.mark.parametrize(("kind", "case"), [(k, c) for k, cases in CASES["scrubbed"].items() for c in cases])
def test_replaced_by_a_typed_placeholder(kind, case):
    assert instruction(MARKED.sub(r"\1", case)) == MARKED.sub(f"[{kind}]", case)


@pytest.mark.parametrize("text", CASES["unchanged"])
def test_ordinary_text_is_kept(text):
    assert instruction(text) == text


@pytest.mark.parametrize("build", [sop, pattern])
def test_every_text_is_scrubbed_and_only_listed_fields_leave(build):
    original = build(MAIL)
    before = original.to_json()
    content = scrub_unit(original).content
    assert not re.search("LEAK|kim|acme|jane|x_|null|12:34", content)
    assert content.count("[EMAIL]") == before.count(MAIL)
    assert original.to_json() == before


@pytest.mark.parametrize("build", [sop, pattern])
def test_the_id_is_a_hash_of_what_leaves(build):
    content = scrub_unit(build(MAIL)).content
    digits = json.loads(content)["id"].rpartition(":")[2]
    assert digits == hashlib.sha256(content.replace(digits, "").encode()).hexdigest()[:32]
    assert scrub_unit(build("lee@example.kr")).content == content
    assert scrub_unit(load_unit(content)).content == content


def test_an_sop_is_anonymous_and_keeps_its_figures():
    result = json.loads(scrub_unit(sop()).content)
    assert result["source"] == {"type": "human_expert", "expert_id": "anonymous", "credentials": []}
    assert result["metadata"]["created_at"] == "2026-03-01T00:00:00.000Z"
    assert result["decision_tree"][0]["conditions"] == {"Check": {"action": "Check", "sla_min": 30}}


def test_the_operator_sees_what_went_and_a_log_does_not():
    scrubbed = scrub_unit(sop(instruction=f"Ask {MAIL}"))
    assert Removal("decision_tree.0.instruction", "email", MAIL) in scrubbed.removed
    assert Removal("source.expert_id", "author", "kp:expert:jane-doe") in scrubbed.removed
    assert MAIL not in repr(scrubbed)


@pytest.mark.parametrize(
    ("expert", "text", "expected"),
    [
        (
            "kp:expert:jane-doe",
            "Ask JANE DOE, Jane or acme_7. Does it?",
            "Ask [AUTHOR], [AUTHOR] or [AUTHOR]. Does it?",
        ),
        ("김민수", "김민수에게 문의", "[AUTHOR]에게 문의"),
        ("José Núñez", "Ask Núñez", "Ask [AUTHOR]"),
        ("Support Team", "Ask the Support Team", "Ask the Support Team"),
        ("kp:expert:1", "Step 1", "Step 1"),
    ],
)
def test_the_author_goes_from_the_text(expert, text, expected):
    assert instruction(text, expert=expert) == expected


def test_templates_lose_numbers_and_secrets_and_keep_the_rest():
    kept = {"amount": 1250000, "rate": 0.5, "on": True, "none": None, "token": "{token}", "max_tokens": 4096}
    assert template(kept) == kept
    assert template({"n": 4111111111111111, "phone": 4155550132, "pin": 1234, "apiKey": ["open sesame"]}) == {
        "n": "[CARD]",
        "phone": "[PHONE]",
        "pin": "[SECRET]",
        "apiKey": ["[SECRET]"],
    }
    assert template({"password": {"value": "letmein"}}) == {"password": {"value": "[SECRET]"}}


def test_keys_that_scrub_alike_keep_their_entries():
    assert template({MAIL: 1, "lee@example.kr": 2}) == {"[EMAIL]": 1, "[EMAIL] (2)": 2}


SKILL = f"""\ufeff---
# LEAK
name: refunds  # LEAK
description: Use when: Jane Doe is away
version: 1.10
license: MIT
tags: [billing, "#1"]
allowed-tools: Read Bash(git add:*)
homepage: LEAK
metadata:
  author: {{name: Jane Doe}}
kp:
  privacy_level: aggregated
---
# Refunds <!-- LEAK -->
Write to {MAIL}. Keep `<!-- this -->`.
"""


def test_a_skill_keeps_only_the_listed_keys():
    scrubbed = scrub_skill(SKILL)
    skill = parse_skill(scrubbed.content)
    assert not re.search("LEAK|Jane|privacy", scrubbed.content)
    assert (skill.name, skill.version, skill.license) == ("refunds", "1.10", "MIT")
    assert skill.description == "Use when: [AUTHOR] is away"
    assert (skill.tags, skill.allowed_tools) == (("billing", "#1"), ("Read", "Bash(git add:*)"))
    assert skill.body == "# Refunds \nWrite to [EMAIL]. Keep `<!-- this -->`.\n"
    assert [r.text for r in scrubbed.removed if r.kind == "comment"] == ["# LEAK", "# LEAK", "<!-- LEAK -->"]
    assert scrub_skill(SKILL.replace("\n", "\r\n")).content == scrubbed.content


def test_a_skill_with_broken_yaml_is_refused():
    with pytest.raises(ValidationError, match="not valid YAML"):
        scrub_skill("---\nname: a\ndescription: b\nauthor: [Jane\n---\n")


@pytest.mark.slow
@quick
@given(st.text(), st.text())
def test_an_address_goes_whatever_surrounds_it(before, after):
    assert MAIL not in instruction(f"{before} {MAIL} {after}")


@pytest.mark.slow
@quick
@given(st.text("ab:#-'\"\n [{é한", min_size=1).map(str.strip).filter(bool))
def test_any_description_survives_the_rewrite(description):
    text = f"---\nname: a\ndescription: {json.dumps(description)}\n---\n"
    assert parse_skill(scrub_skill(text).content).description == description


@pytest.mark.slow
@needs_data
def test_real_skills_scrub_to_skills():
    with tarfile.open(DATA / "skills.tar.gz") as archive:
        texts = [archive.extractfile(m).read().decode() for m in archive if m.name.lower().endswith(".md")]
    results = [
        parse_skill(scrub_skill(t).content) for t in texts if t.lstrip("\ufeff \r\n").startswith("---")
    ]
    assert len(results) == 133
    assert not any(skill.author or skill.declared or skill.problems for skill in results)
