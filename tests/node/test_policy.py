from itertools import product

import pytest

from kp_node.base.policy import Ceiling
from kp_node.boundary import budget
from kp_node.erasure.forgetting import forget
from kp_node.store import skills
from kp_proto.errors import ValidationError
from tests.builders import chat_log, install, kp_trace, skill_text, store
from tests.programs import node, node_json

pytestmark = pytest.mark.slow

LEVELS = ("private", "federated", "aggregated")
VISIBILITIES = ("private", "org", "network")


def stored(home, column="privacy_level"):
    home.apply_policy()
    return [value for (value,) in home.db.execute(f"SELECT {column} FROM units ORDER BY seq")]


def configure(home, text):
    (home.path / "node.toml").write_text(f"[privacy]\n{text}")


def change(home, **wanted):
    return skills.change(home.db, home.config.privacy, "support", Ceiling(**wanted)).policy


@pytest.mark.parametrize(("setting", "scale"), [("privacy_level", LEVELS), ("visibility", VISIBILITIES)])
def test_the_strictest_of_node_skill_and_unit_wins(home, setting, scale):
    keyword = setting.removeprefix("privacy_")
    for number, (of_node, of_skill, of_unit) in enumerate(product(scale, repeat=3)):
        configure(home, f'{setting} = "{of_node}"')
        install(home, **{keyword: of_skill})
        store(home, kp_trace(number, **{keyword: of_unit}))
        expected = min(of_node, of_skill, of_unit, key=scale.index)
        if setting == "privacy_level" and expected != of_skill:
            expected = "private"  # a limit closes the skill's channel, and does not open the other
        assert stored(home, setting)[-1] == expected


def test_doubt_means_private(home):
    install(home, "off", knowledge_capture="false")
    install(home, "silent", knowledge_capture=None)
    install(home, "mistyped", privacy_levle="federated")
    store(home, *(kp_trace(skill, skill=skill) for skill in (None, "unknown", "off", "silent", "mistyped")))
    assert stored(home) == ["private"] * 5


def test_a_log_takes_its_skills_settings(home):
    install(home, level="aggregated", visibility="network")
    store(home, chat_log("a"), skill="support")
    assert (stored(home), stored(home, "visibility")) == (["aggregated"], ["network"])


def test_a_unit_cannot_claim_to_inherit_its_way_out_of_private(home):
    install(home)
    unit = kp_trace(level="private")
    unit["metadata"]["x_policy_inherited"] = True
    store(home, unit)
    assert stored(home) == ["private"]


def test_a_unit_filed_under_another_skill_is_restricted_by_both(home):
    install(home)
    install(home, "payroll", level="private")
    store(home, kp_trace("1", skill="payroll"), skill="support")
    store(home, kp_trace("2", skill="support"), skill="payroll")
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert stored(home) == ["private", "private"]


@pytest.mark.parametrize(
    ("tighten", "loosen"),
    [
        (lambda home: install(home, level="private"), install),
        (
            lambda home: change(home, privacy_level="private"),
            lambda home: change(home, privacy_level="federated"),
        ),
        (lambda home: configure(home, 'privacy_level = "private"'), lambda home: configure(home, "")),
        (lambda home: skills.remove(home.db, home.config.privacy, "support"), install),
    ],
)
def test_tightening_applies_at_once_and_loosening_only_later(home, tighten, loosen):
    install(home)
    store(home, chat_log("early"), kp_trace(level="private"), skill="support")
    tighten(home)
    assert stored(home) == ["private", "private"]
    loosen(home)
    store(home, chat_log("early"), chat_log("late"), skill="support")
    assert stored(home) == ["private", "private", "federated"]
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert stored(home) == ["federated", "private", "federated"]


def test_a_second_skill_lends_its_epsilon_and_its_later_tightening(home):
    install(home, epsilon=8)
    install(home, "billing", epsilon=0.5)
    store(home, kp_trace(skill="billing"), skill="support")
    assert (stored(home), home.db.value("SELECT epsilon FROM privacy_units")) == (["federated"], 0.5)
    install(home, "billing", level="private")
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert stored(home) == ["private"]


def test_erasing_a_private_trace_does_not_loosen_its_conversation(home):
    install(home)
    store(home, kp_trace("1", "private", x_conversation_id="c"), kp_trace("2", x_conversation_id="c"))
    forget(home, unit_id="kp:trace:1")
    assert not budget.eligible(home.db, budget.Channel.GRADIENT, "support", 1).units
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert not budget.eligible(home.db, budget.Channel.GRADIENT, "support", 1).units


def test_a_second_copy_can_tighten_the_first_for_good(home):
    install(home)
    store(home, kp_trace(), kp_trace(level="private"), kp_trace())
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert stored(home) == ["private"]
    assert not budget.eligible(home.db, budget.Channel.GRADIENT, "support", 1).units


def test_logs_loaded_without_their_skill_can_be_filed_later(home):
    install(home)
    store(home, chat_log("a"))
    store(home, chat_log("a"), skill="support")
    assert (stored(home, "skill"), stored(home)) == (["support"], ["private"])
    assert skills.apply_to_stored(home.db, home.config.privacy, "support") == 1


def test_raising_epsilon_renews_no_budget(home):
    install(home, epsilon=2)
    store(home, chat_log("a"), skill="support")
    change(home, epsilon=1)
    assert change(home, epsilon=8).epsilon == 8
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    store(home, chat_log("a", "a later turn"), chat_log("b"), skill="support")
    assert home.db.execute("SELECT epsilon FROM privacy_units ORDER BY id").fetchall() == [(1,), (8,)]


def test_node_toml_lowers_epsilon_and_never_raises_it(home):
    install(home)
    install(home, "generous", epsilon=10)
    for ceiling, expected in ((8, [8, 4]), (2, [2, 2])):
        configure(home, f"epsilon = {ceiling}")
        assert [entry.policy.epsilon for entry in home.skills().installed.values()] == expected


def test_a_newer_skill_md_does_not_undo_skills_set(home):
    install(home)
    change(home, privacy_level="private")
    install(home, level="aggregated")
    policy = home.skills().policy("support")
    assert (policy.privacy_level, policy.decided_by["privacy_level"]) == ("private", "skills set")


def test_a_mistyped_key_in_node_toml_is_an_error(home):
    configure(home, 'privacy_levl = "private"')
    with pytest.raises(ValidationError, match=r"node\.toml: privacy\.privacy_levl"):
        home.skills()


def test_the_commands_say_what_decided_each_level(home, tmp_path):
    texts = {
        "capped": skill_text("capped", "aggregated"),
        "plain": "\ufeff---\r\nname: plain\r\ndescription: No settings\r\n---\r\n",
        "typo": skill_text("typo", "federatd"),
    }
    for name, text in texts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "SKILL.md").write_text(text)
    configure(home, 'privacy_level = "federated"')
    assert "typo/SKILL.md: line 7" in node(home.path, "skills", "add", tmp_path, status=1).stderr
    listed = node_json(home.path, "skills", "list")
    assert [(skill["privacy_level"], skill["decided_by"]["privacy_level"]) for skill in listed] == [
        ("private", "node.toml"),
        ("private", "SKILL.md (knowledge_capture is not true)"),
        ("private", "an error in SKILL.md"),
    ]
    assert (
        node_json(home.path, "skills", "set", "plain", "--level", "federated")[0]["privacy_level"]
        == "federated"
    )
    assert "line 7" in node(home.path, "skills", "set", "typo", "--level", "federated", status=1).stderr
    assert "epsilon" in node(home.path, "skills", "set", "plain", "--epsilon", "nan", status=1).stderr
