from benchmarks.privacy_audit import BUILDS, audit


def test_an_attack_stays_under_epsilon_and_catches_every_broken_build(new_home, encoder_folder):
    bounds = audit(BUILDS, 4, 500, 2, new_home, encoder_folder)
    assert bounds.pop("as shipped") < 4
    assert min(bounds.values()) > 4
