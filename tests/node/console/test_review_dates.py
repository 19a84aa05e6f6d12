"""What the review pages say of an approved text is what then happens to it."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from kp_node.audit import entries
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.sharing import publishing, review
from kp_node.sharing.catching_up import connected
from tests.builders import install, sop, store
from tests.federation.cluster import Cluster
from tests.node.api.running import RunningNode
from tests.node.console.signing_in import Operator, words
from tests.programs import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path, new_home):
    with closing(Cluster(tmp_path, new_home)) as started:
        yield started


@pytest.fixture
def member(cluster):
    home = cluster.enrol("ours")
    install(home, level="aggregated", visibility="network")
    store(home, sop(), skill="support")
    return home


def procedure(home):
    return review.queue(home)[1]


def test_a_text_leaves_at_the_time_that_is_shown(member):
    publishing.publish(member)  # so that the next release of patterns is days away
    with RunningNode(member) as node:
        operator, slot = Operator(node), datetime.now(UTC) + timedelta(seconds=70)
        (member.path / "node.toml").write_text(f'[sharing]\nschedule = "{slot.minute} * * * *"\n')
        page = operator.post("/review/approve", id=procedure(member).id)
        shown = datetime.fromisoformat(re.search(r'id="leaves">(.*?) UTC', page)[1] + "Z")
        wait_until(lambda: procedure(member).state == "shared", 120)
    [sent] = [entry["time"] for entry in entries.read_all(member.db) if entry["kind"] == "authored"]
    assert sent.startswith(f"{shown:%Y-%m-%dT%H:%M}")


def test_a_superseded_removed_or_refused_text_says_so(cluster, member):
    def share():
        review.approve(member, procedure(member).id)
        publishing.publish(member)
        return procedure(member).state

    assert share() == "shared"
    [first] = (entry["id"] for entry in cluster.coordinator("pool"))
    arrivals.add(member, [unit_of(sop(instruction="Refund any order"))], "support", replace=True)
    with RunningNode(member) as node:
        assert "yours superseded" in words(Operator(node).get("/pool"))

    arrivals.add(member, [unit_of(sop())], "support", replace=True)
    assert share() == "shared"
    cluster.coordinator("pool", "remove", first)
    with connected(member):
        assert procedure(member).state == "not in the pool"
    publishing.withdraw(member, first)
    assert share() == "refused"
