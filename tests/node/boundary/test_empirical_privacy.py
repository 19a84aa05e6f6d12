"""An attack on what the gate admits finds no fault in the real code, and finds each fault that is planted."""

import random
import secrets

import pytest

from kp_node.boundary import participant
from kp_node.demo.canaries import GradientAudit, audit_patterns
from kp_node.learning import noise, patterns
from kp_node.store import peers

pytestmark = pytest.mark.slow

REPEATS = 5
DRAW = noise.draw
FAULTS = {
    "half the noise": (noise, "draw", lambda count: DRAW(count) // 2),
    "twice the clipping bound": (participant, "CLIP_MARGIN", 2),
    "invented members counted": (peers, "count_trusted", lambda _, cohort: len(list(cohort)) - 1),
}


@pytest.fixture(scope="module")
def audit(new_home):
    return GradientAudit(new_home, 400, epsilon=4)


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    monkeypatch.setattr(secrets, "token_bytes", random.Random(0).randbytes)


@pytest.mark.parametrize("honest_peers", [0, 1])
def test_gradients_show_no_more_than_their_rho(audit, honest_peers):
    finding = audit.run(REPEATS, honest_peers)
    assert 0 < finding.at_least < finding.claimed


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_in_a_pinned_cohort_is_found(audit, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    assert audit.run(REPEATS, honest_peers=1).shows_a_fault


def test_counts_show_no_more_than_their_share_of_epsilon(new_home):
    finding = audit_patterns(new_home, 300, epsilon=2)
    assert 0 < finding.at_least < finding.claimed


def test_counts_with_half_the_noise_are_found(new_home, monkeypatch):
    real = patterns._thresholded
    monkeypatch.setattr(patterns, "_thresholded", lambda epsilon, delta: real(2 * epsilon, delta))
    assert audit_patterns(new_home, 600, epsilon=2).shows_a_fault
