import re

import pytest

from kp_coordinator.base.settings import CoordinatorSettings
from kp_coordinator.membership import members
from kp_coordinator.membership.rates import Rates
from kp_proto.errors import RateLimitError
from kp_proto.patterns import pattern_id
from kp_proto.units import load_unit
from tests.coordinator.samples import METADATA, pattern, refused, sop
from tests.coordinator.scripted import Scripted


def earn(member, patterns):
    member.release(member.name, *(pattern(f"tool{number}") for number in range(patterns)))


def test_a_member_earns_once_for_each_content(enrol, name):
    (member,) = enrol(1)
    (first, first_text), (copy, copy_text) = sop(name), sop(name, metadata=METADATA | {"created_at": None})
    member.release(name)
    member.release(name, pattern("unpaid"), reward_eligible=False)
    member.contribute(sop("unpaid")[1], reward_eligible=False)
    assert member.score() == 0.1

    for text in (first_text, first_text, copy_text):
        member.release(name, pattern("a"))
        member.contribute(text)
    member.withdraw(first)
    assert member.score() == 0.5
    member.withdraw(copy)
    assert member.score() == 0.3
    member.contribute(first_text)

    standing = member.page().standing
    assert (standing.score, standing.tier) == (0.5, "new")
    assert [(award.delta, award.reason) for award in standing.history] == [
        (0.1, "registration"),
        (0.2, "contribution"),
        (0.2, "contribution"),
        (-0.2, "contribution taken back"),
        (0.2, "contribution"),
    ]


@pytest.mark.parametrize("same", ["name", "identity"])
def test_joining_again_earns_nothing_and_keeps_ones_parts(coordinator, enrol, name, same):
    (before,) = enrol(1)
    id_, text = sop(name)
    before.contribute(text)
    members.revoke(coordinator.home.database, before.name)
    after = Scripted(coordinator.invite(before.name.upper() if same == "name" else name))
    if same == "identity":
        after.key = before.key

    after.enrol().contribute(text)

    assert after.score() == 0.3
    after.withdraw(id_)
    assert after.mirror()[id_] == ""


def test_votes_earn_once_and_name_nobody(enrol, name):
    author, voter = enrol(2)
    (one, text), (two, other_text), (copy, copy_text) = sop(name), sop(f"{name}!"), sop(name)
    author.contribute(text)
    author.contribute(other_text)

    def validators(entry):
        return load_unit(author.mirror()[entry]).metadata.validated_by or []

    with refused("FAILED_PRECONDITION", "has a part"):
        author.vote(one, True)
    with refused("NOT_FOUND", "not in the pool"):
        voter.vote(copy, True)
    for entry, valid in [(one, True), (one, True), (one, False), (one, True), (two, True)]:
        voter.vote(entry, valid)
    (first,), (second,) = validators(one), validators(two)
    assert re.fullmatch("kp:validator:[0-9a-f]{32}", first) and first != second and voter.score() == 0.2
    voter.vote(two, False)
    assert not validators(two)

    voter.contribute(copy_text, reward_eligible=False)
    assert not validators(one) and voter.score() == 0.15
    with refused("FAILED_PRECONDITION", "has a part"):
        voter.vote(one, True)


@pytest.mark.slow
def test_quarantine_takes_two_members_and_only_the_operator_ends_it(coordinator, enrol, name):
    author, farmer, fresh, second = enrol(4)
    (id_, text), generated = sop(name), pattern_id(name, pattern("a").stages)
    author.contribute(text)
    author.release(name, pattern("a"))
    earn(farmer, 60)
    earn(second, 2)
    for entry in (id_, generated):
        farmer.vote(entry, False)
        fresh.vote(entry, False)
        assert author.mirror()[entry]
        second.vote(entry, False)
        second.vote(entry, False)

    author.release(name, pattern("a"))
    for again in (text, sop(name)[1]):
        with refused("FAILED_PRECONDITION", "was quarantined"):
            author.contribute(again)
    author.withdraw(generated)
    author.release(name, pattern("a"))
    assert (author.mirror()[id_], author.mirror()[generated], author.score()) == ("", "", 0.1)
    assert name in coordinator.json("pool", "show", id_)["text"]

    coordinator.json("pool", "lift", id_)

    for member in (farmer, second):
        member.vote(id_, True)
        member.vote(id_, False)
    assert name in author.mirror()[id_] and author.score() == 0.3


@pytest.mark.parametrize("defence", ["votes for", "revocation"])
def test_votes_against_are_not_always_enough(coordinator, enrol, name, defence):
    author, one, two, *defenders = enrol(5)
    id_, text = sop(name)
    author.contribute(text)
    for member in (one, two, *defenders):
        earn(member, 5)
    one.vote(id_, False)
    if defence == "revocation":
        members.revoke(coordinator.home.database, one.name)
    else:
        for member in defenders:
            member.vote(id_, True)

    two.vote(id_, False)

    assert author.mirror()[id_]


@pytest.mark.slow
def test_the_tier_sets_the_rate_of_writes(deployment):
    deployment.init(writes_new=2, writes_established=3).start()
    new, established = (Scripted(deployment.invite(name)).enrol() for name in "ab")
    earn(established, 5)
    for member in (new, established):
        member.release("a")
        member.release("a")

    for member, tier, seconds in [(new, "new", 1800), (established, "established", 1200)]:
        with refused("RESOURCE_EXHAUSTED", f"{tier} tier") as caught:
            member.release("a")
        assert 0 < int(dict(caught.value.trailing_metadata())["retry-after"]) <= seconds
        assert member.page().standing.tier == tier
    assert [(row["score"], row["tier"]) for row in deployment.json("members")] == [
        (0.1, "new"),
        (1.1, "established"),
    ]


def test_waiting_as_told_is_enough_and_refusals_cost_nothing():
    rates = Rates(CoordinatorSettings(writes_new=2, write_window_seconds=8))
    for now in (0, 0, 100, 100):
        rates.charge(1, "new", now)
    for now in (100, 101, 103):
        with pytest.raises(RateLimitError) as caught:
            rates.charge(1, "new", now)
        assert now + caught.value.retry_after == 104
    rates.charge(1, "new", 104)
