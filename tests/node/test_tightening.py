"""No tightening lets anything leave that could not leave before (promise 2)."""

from importlib.resources import files
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kp_node.base.policy import Ceiling, policy_of
from kp_node.boundary.budget import Channel, eligible
from kp_node.erasure.forgetting import forget
from kp_node.store import skills
from kp_proto.levels import PrivacyLevel, Visibility, both, label_of
from kp_runtime.sqlite import sqlite3
from tests.builders import chat_log, install, kp_trace, skill_text, store

pytestmark = pytest.mark.slow

PAIRS = list(product(PrivacyLevel, Visibility))
OPEN = (PrivacyLevel.AGGREGATED, Visibility.NETWORK)


def channels(policy):
    return {name for name in ("sends_gradients", "sends_patterns") if getattr(policy, name)}


def at_most(pair):
    """Every pair that is as strict or stricter on both scales."""
    levels, visibilities = list(PrivacyLevel), list(Visibility)
    return product(levels[: levels.index(pair[0]) + 1], visibilities[: visibilities.index(pair[1]) + 1])


def policy(skill, operator, node):
    ceilings = (Ceiling(privacy_level=level, visibility=visibility) for level, visibility in (operator, node))
    return policy_of(skills.parse(skill_text("support", *skill)), *ceilings)


def test_no_lower_ceiling_and_no_label_opens_a_channel_for_new_traces():
    for skill, operator, node in product(PAIRS, repeat=3):
        before = policy(skill, operator, node)
        for lower in at_most(node):
            assert channels(policy(skill, operator, lower)) <= channels(before)
        for label in PAIRS:
            assert channels(before.within(*label)) <= channels(before)


def test_two_labels_or_two_policies_allow_only_what_each_allows():
    for skill, first, second in product(PAIRS, repeat=3):
        alone, other = policy(skill, OPEN, OPEN), policy(first, OPEN, OPEN)
        each = channels(alone.within(*first)) & channels(alone.within(*second))
        assert channels(alone.within(*both(first, second))) == each
        assert channels(alone.meet(other)) == channels(alone) & channels(other)


@pytest.mark.parametrize(
    ("levels", "visibilities", "trains"),
    [
        ([], ["org"], True),
        (["aggregated"], [], True),
        (["aggregated"], ["org"], False),
        (["aggregated", "federated"], ["org"], False),
        ([], ["private"], False),
    ],
)
def test_a_setting_that_a_log_leaves_out_restricts_nothing(levels, visibilities, trains):
    label = label_of([*map(PrivacyLevel, levels)], [*map(Visibility, visibilities)])
    assert policy(("federated", "org"), OPEN, OPEN).within(*label).sends_gradients == trains


def can_leave(home):
    """Each conversation that could feed a message now, with the channel."""
    found = set()
    for name, installed in home.apply_policy().installed.items():
        policy = installed.policy
        for channel, sends in (
            (Channel.GRADIENT, policy.sends_gradients),
            (Channel.PATTERN, policy.sends_patterns),
        ):
            found |= {(channel, unit) for unit in eligible(home.db, channel, name, 1).units if sends}
    return found


def set_ceiling(home, _, pair):
    (home.path / "node.toml").write_text('[privacy]\nprivacy_level = "{}"\nvisibility = "{}"'.format(*pair))


def set_skill(home, which, pair):
    wanted = Ceiling(privacy_level=pair[0], visibility=pair[1])
    skills.change(home.db, home.config.privacy, ("support", "billing")[which % 2], wanted)


def edit_skill(home, which, pair):
    install(home, ("support", "billing")[which % 2], *pair)


def send_again(home, which, pair):
    store(home, *[trace for trace in traces(lambda _: pair) if trace["id"] == f"kp:trace:{which}"])


def erase(home, which, _):
    home.db.execute("DELETE FROM units WHERE id = ?", (f"kp:trace:{which}",))


def traces(label):
    """Nine traces alone, and nine in three conversations, of which every fourth is under a second skill."""
    return [
        kp_trace(
            number,
            *label(number),
            skill="billing" if number % 4 == 3 else "support",
            task={"objective": f"Refund order {number}"},
            x_conversation_id=f"conversation-{number % 3}" if number >= len(PAIRS) else None,
        )
        for number in range(2 * len(PAIRS))
    ]


sharing_pairs = st.sampled_from([pair for pair in PAIRS if "private" not in pair])
pairs = sharing_pairs | st.sampled_from(PAIRS)
changes = st.tuples(
    st.sampled_from([set_ceiling, set_skill, edit_skill, send_again, erase]), st.integers(0, 17), pairs
)


@settings(max_examples=25)
@given(
    sharing_pairs,
    sharing_pairs,
    st.lists(sharing_pairs, min_size=9, max_size=9),
    st.lists(changes, min_size=8),
)
def test_no_change_of_settings_opens_a_channel_for_stored_traces(new_home, first, second, labels, steps):
    """Loosening too opens nothing, since that takes `--apply-to-stored`."""
    home = new_home()
    install(home, "support", *first)
    install(home, "billing", *second)
    store(home, *traces((PAIRS + labels).__getitem__))
    before, erased = can_leave(home), set()
    for change, which, pair in steps:
        if change is erase:
            erased.add(which)
        elif change is send_again and which in erased:
            continue  # it would be a new arrival
        change(home, which, pair)
        after = can_leave(home)
        assert after <= before
        before = after


@pytest.mark.parametrize("visibility", ["org", "network"])
def test_a_federated_ceiling_does_not_make_an_aggregated_skill_train(home, visibility):
    install(home, level="aggregated", visibility=visibility)
    store(home, chat_log("stored"), skill="support")
    set_ceiling(home, None, ("federated", "network"))
    store(home, chat_log("new"), skill="support")
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert can_leave(home) == set()


def test_the_operator_can_move_a_skill_and_then_its_stored_traces_to_the_other_channel(home):
    install(home, level="aggregated", visibility="network")
    store(home, chat_log("stored"), kp_trace(visibility="org"), skill="support")
    set_skill(home, 0, ("federated", "org"))
    store(home, chat_log("new"), skill="support")
    assert can_leave(home) == {(Channel.GRADIENT, 3)}
    skills.apply_to_stored(home.db, home.config.privacy, "support")
    assert can_leave(home) == {(Channel.GRADIENT, 1), (Channel.GRADIENT, 3)}


def test_an_erased_trace_that_allowed_no_channel_keeps_its_conversation_closed(home):
    install(home)
    install(home, "billing", "aggregated", "org")
    store(
        home,
        *(
            kp_trace(n, skill=s, x_conversation_id="c")
            for n, s in enumerate(("billing", "support", "support"))
        ),
    )
    for number in (0, 1):
        forget(home, unit_id=f"kp:trace:{number}")
        assert can_leave(home) == set()


def test_the_upgrade_closes_what_format_1_opened_by_ordering_the_levels():
    migrations, db = files("kp_node.store") / "migrations", sqlite3.connect(":memory:")
    for script in sorted((migrations / "001").iterdir(), key=str):
        db.executescript(script.read_text())
    db.execute(
        """INSERT INTO skills (name, text, applied) VALUES ('moved', '', '{"privacy_level": "aggregated"}')"""
    )
    labelled = [
        ("support", "aggregated", "org"),
        ("moved", None, None),
        ("support", *OPEN),
        ("support", None, None),
    ]
    db.executemany(
        """INSERT INTO units (id, type, privacy_level, visibility, digest, stored_at,
                              skill, own_privacy_level, own_visibility)
           VALUES (hex(randomblob(8)), 'ReasoningTrace', 'federated', 'org', x'', '', ?, ?, ?)""",
        labelled,
    )
    db.executescript((migrations / "002" / "1_channels.sql").read_text())
    levels = [level for (level,) in db.execute("SELECT privacy_level FROM units ORDER BY seq")]
    assert levels == ["private", "private", "federated", "federated"]
