import re
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_proto.errors import ValidationError
from kp_proto.levels import PrivacyLevel, Visibility
from kp_proto.skill_md import SkillSettings, parse_skill, skill_name_of, skill_reference, with_settings
from tests.reference import DATA, needs_data

SHARED = "kp:\n  knowledge_capture: true\n  privacy_level: aggregated\n  visibility: network\n"


def skill_md(rest="", description="Refund orders"):
    """`rest` starts on line 4, and what follows SHARED on line 8."""
    return f"---\nname: refunds\ndescription: {description}\n{rest}---\n# Refunds\n"


def test_defaults_share_nothing():
    skill = parse_skill(skill_md())
    assert skill.kp == SkillSettings(
        False, None, 0.75, PrivacyLevel.PRIVATE, Visibility.ORG, True, None, None
    )
    assert (skill.declared, skill.problems, skill.body) == (frozenset(), (), "# Refunds\n")


@pytest.mark.parametrize(
    "text",
    [
        skill_md("kp:\n  knowledge_capture: TRUE\n  privacy_level: Federated # agreed\n  delta: 1e-6\n"),
        skill_md("kp: {knowledge_capture: yes, privacy_level: 'federated', delta: 0.000001}\n"),
        skill_md(
            'metadata:\n  kp.knowledge_capture: "true"\n  kp.privacy_level: federated\n  kp.delta: 1e-6\n'
        ),
        skill_md(
            "metadata: {kp.delta: 1.0e-6, kp.knowledge_capture: true}\n"
            "kp: {privacy_level: federated, delta: 1e-6}\n",
            description="Use when: an order: fails",
        ),
    ],
)
@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_ways_to_write_settings(text, save):
    skill = parse_skill(save(text))
    assert skill.problems == ()
    assert skill.kp == SkillSettings(knowledge_capture=True, privacy_level=PrivacyLevel.FEDERATED, delta=1e-6)
    assert skill.declared == {"knowledge_capture", "privacy_level", "delta"}


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        (
            "  privacy_levle: private\n",
            "line 8: kp.privacy_levle is not a setting; did you mean privacy_level?",
        ),
        ("  privacy_level: private\n", "line 8: kp.privacy_level is set twice"),
        ("  reward_eligible: flase\n", "line 8: kp.reward_eligible should be true or false"),
        ("  epsilon: 0.001\n", "line 8: kp.epsilon should be a number from 0.01 to 20"),
        ("  epsilon: 0,5\n", "line 8: kp.epsilon should be a number"),
        ("  epsilon: nan\n", "line 8: kp.epsilon should be a number"),
        ("  epsilon:\n", "line 8: kp.epsilon should be a number"),
        ("  delta: [1e-6]\n", "line 8: kp.delta should be a number"),
        ("  domain: shop\n    epsilon 1\n", "line 8: kp.domain runs over several lines"),
        ("  domain: shop\n    epsilon: 1\n", "line 9: not valid YAML"),
        ("\tepsilon: 1\n", "line 8: not valid YAML"),
        ("  domain: \x01\n", "line 8: not valid YAML"),
        ("kp:\n  epsilon: 1\n", "line 8: kp is given twice"),
        ("KP:\n  privacy_level: private\n", "line 8: KP is not read here"),
        ("kp.epsilon: 1\n", "line 8: kp.epsilon is not read here"),
        ("pk:\n  epsilon: 1\n", "line 9: epsilon is outside the kp block"),
        ("privacy_level: private\n", "line 8: privacy_level is outside the kp block"),
        ("privacy-level: private\n", "line 8: privacy-level is outside the kp block"),
        ("domain: shop\n", "line 8: domain is outside the kp block"),
        ("\xa0\xa0epsilon: 1\n", "line 8: \\xa0\\xa0epsilon is outside the kp block"),
        ("metadata:\n  kp.privacy_level: private\n", "line 9: kp.privacy_level under metadata contradicts"),
        ("metadata:\n  kp.epsilonn: 1\n", "line 9: kp.epsilonn is not a setting"),
        ("metadata:\n  kp_epsilon: 1\n", "line 9: kp_epsilon is not read here"),
        ("metadata:\n  kp:\n    epsilon: 1\n", "line 9: kp is not read here"),
        ("metadata:\n  - kp.epsilon: 1\n", "line 9: kp.epsilon is not read here"),
        ("notes: |\n  Text\n  epsilon: 1\n", "line 10: epsilon is read as part of a text"),
        ("  <<: {privacy_level: private}\n", "line 8: kp.<< is not a setting"),
        ("  epsilon: &e 1\n  quality_threshold: *e\n", "line 9: YAML aliases"),
        ("  reward_eligible: !!null true\n", "line 8: YAML aliases"),
        ("name: other\n", "line 8: name is given twice"),
        ("allowed-tools:\n  - Bash(git: x)\n", "line 9: allowed-tools should list names"),
    ],
)
def test_a_slip_makes_the_skill_private_and_names_its_line(rest, problem):
    skill = parse_skill(skill_md(SHARED + rest))
    assert any(found.startswith(problem) for found in skill.problems), skill.problems
    assert skill.name == "refunds"
    assert not skill.kp.knowledge_capture
    assert (skill.kp.privacy_level, skill.kp.visibility) == (PrivacyLevel.PRIVATE, Visibility.PRIVATE)


@pytest.mark.parametrize(
    "block", ["kp:\n", "kp: federated\n", "kp:\n  - x\n", "kp:\n  privacy_level:federated\n"]
)
def test_kp_must_be_a_mapping(block):
    assert parse_skill(skill_md(block)).problems[0].startswith("line 4: kp should hold")


@pytest.mark.parametrize("description", ["Use: this\n  epsilon: 1", "Use this.epsilon: 1", '"a\nepsilon: 1"'])
def test_a_description_cannot_swallow_a_setting(description):
    assert parse_skill(skill_md(SHARED, description)).problems


def test_unquoted_description_over_two_lines():
    skill = parse_skill(skill_md(SHARED, "Use when: a\n  refund is due"))
    assert (skill.description, skill.problems) == ("Use when: a refund is due", ())


def test_other_tools_keys_are_no_problem():
    assert (
        parse_skill(skill_md("visibility: public\ndomain: shop\nkpi: 3\na: &a [1]\nb: *a\n")).problems == ()
    )


def test_aliases_are_never_expanded():
    layers = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60))
    assert parse_skill(skill_md("a0: &a0 [*a0]\n" + layers)).name == "refunds"


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.data())
def test_one_wrong_character_never_loosens(data):
    text = skill_md("kp:\n  knowledge_capture: true\n  visibility: private\n  privacy_level: federated\n")
    at = data.draw(st.integers(0, len(text) - 1))
    typed = data.draw(st.sampled_from(["", *" \t\n:-'\"[{&*!|>x\0\u2028"]))
    try:
        kp = parse_skill(text[:at] + typed + text[at + data.draw(st.integers(0, 1)) :]).kp
    except ValidationError:
        return
    assert kp.privacy_level is not PrivacyLevel.AGGREGATED
    assert kp.visibility is Visibility.PRIVATE or not kp.knowledge_capture


@pytest.mark.parametrize(
    "written",
    [
        "Read Bash(git add:*) Bash(gh:*)",
        "Read, Bash(git add:*),Bash(gh:*),",
        '[Read, "Bash(git add:*)", "Bash(gh:*)"]',
        "\n  - Read\n  - Bash(git add:*)\n  - Bash(gh:*)",
    ],
)
def test_allowed_tools(written):
    skill = parse_skill(skill_md(f"allowed-tools: {written}\n"))
    assert skill.allowed_tools == ("Read", "Bash(git add:*)", "Bash(gh:*)")
    assert skill.tool_names == ("Read", "Bash")


def test_descriptive_fields_keep_their_spelling():
    skill = parse_skill(skill_md("version: 1.10\ntags: a, no\nlicense: MIT\nmetadata: {author: Support}\n"))
    assert (skill.version, skill.tags, skill.license, skill.author) == ("1.10", ("a", "no"), "MIT", "Support")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Refunds\n", "no front matter"),
        ("---\nname: a\n", "no closing"),
        ("---\n---\n", "needs a name"),
        ("---\nname: a\ndescription:\n---", "needs a description"),
        ('---\nname: "a\\nb"\ndescription: d\n---', "one line"),
        pytest.param(skill_md("a: " + "[" * 5000 + "\n"), "nested", id="deep"),
        pytest.param(skill_md() + "é" * 2**19, "at most", id="large"),
    ],
)
def test_not_a_skill(text, cause):
    with pytest.raises(ValidationError, match=cause):
        parse_skill(text)


@pytest.mark.slow
@needs_data
def test_real_files_load_and_can_be_changed():
    with tarfile.open(DATA / "skills.tar.gz") as archive:
        texts = [archive.extractfile(f).read().decode() for f in archive if f.name.endswith("SKILL.md")]
    texts = [text for text in texts if text.removeprefix("\ufeff").startswith("---")]
    assert len(texts) == 133
    for text in texts:
        skill = parse_skill(text)
        assert (skill.problems, skill.kp) == ((), SkillSettings())
        after = parse_skill(with_settings(text, {"epsilon": 2}))
        assert after == replace(skill, kp=SkillSettings(epsilon=2), declared={"epsilon"})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "kp:\n  delta: 1e-07\n  privacy_level: private\n"),
        (
            "kp:\n    privacy_level: fedrated # why\nz: 1\n",
            "kp:\n    delta: 1e-07\n    privacy_level: private # why\nz: 1\n",
        ),
        ("kp: {}\n", "kp: {delta: 1e-07, privacy_level: private}\n"),
        ("kp:\n  delta:\n", "kp:\n  privacy_level: private\n  delta: 1e-07\n"),
        (
            "metadata:\n  kp.privacy_level: federated\n",
            'metadata:\n  kp.delta: "1e-07"\n  kp.privacy_level: "private"\n',
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_with_settings_keeps_the_rest(before, after, newline):
    changes = {"privacy_level": PrivacyLevel.PRIVATE, "delta": 1e-7}
    changed = with_settings(skill_md(before).replace("\n", newline), changes)
    assert changed == skill_md(after).replace("\n", newline)


def test_with_settings_takes_text_and_none():
    text = with_settings(skill_md(), {"epsilon": "2", "knowledge_capture": True, "domain": 'a: "b" #c'})
    assert parse_skill(text).kp == SkillSettings(knowledge_capture=True, domain='a: "b" #c', epsilon=2)
    assert parse_skill(with_settings(text, {"epsilon": None})).declared == {"knowledge_capture", "domain"}


@pytest.mark.parametrize(
    ("rest", "changes", "cause"),
    [
        ("", {"epsilom": 1}, "did you mean epsilon"),
        ("", {"domain": "a\nprivacy_level: aggregated"}, "kp.domain"),
        (SHARED + "  visibilty: private\n", {"epsilon": 1}, "line 8: kp.visibilty"),
        ("kp: federated\n", {"epsilon": 1}, "line 4"),
    ],
)
def test_with_settings_refuses(rest, changes, cause):
    with pytest.raises(ValidationError, match=cause):
        with_settings(skill_md(rest), changes)


@pytest.mark.parametrize("name", ["refunds", "shop:refunds"])
@pytest.mark.parametrize("version", [None, "1.0", "2:1"])
def test_reference_gives_back_the_name(name, version):
    assert skill_name_of(skill_reference(name, version)) == name


def test_reference_forms():
    assert skill_reference("refunds", "1.0") == "kp:skill:refunds:1.0"
    assert skill_name_of("kp:skill:refunds") == skill_name_of("refunds") == "refunds"


def test_documented_example_prints_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "proto" / "README.md").read_text(encoding="utf-8")
    code, output = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == output


@pytest.mark.parametrize("description", ["Refund an order", '"Refund: an order"', "Refund: an order"])
@pytest.mark.parametrize("hint", ["[order] [reason]", "[order] <reason>", "[pr] or: all", '"[a] [b]"', "[a]"])
def test_an_argument_hint_is_free_text(description, hint):
    head = f"---\nname: a\ndescription: {description}\nargument-hint: {hint}\n"
    skill = parse_skill(f"{head}kp:\n  knowledge_capture: true\n  privacy_level: federated\n---\n")
    assert (skill.problems, skill.kp.privacy_level) == ((), "federated")
    assert skill.description == description.strip('"')


def test_a_setting_indented_under_an_argument_hint_is_not_swallowed():
    settings = "kp:\n  knowledge_capture: true\n  privacy_level: federated\n"
    skill = parse_skill(
        f"---\nname: a\ndescription: d\n{settings}argument-hint: [a] [b]\n  epsilon: 1\n---\n"
    )
    assert skill.problems and skill.kp.privacy_level == "private"
