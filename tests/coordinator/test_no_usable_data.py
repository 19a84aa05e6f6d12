import json

import numpy as np
import pytest

from kp_coordinator.training import models
from kp_proto.masking import SIGMA
from tests.coordinator import scripted


def noise_alone(seed, number, size):
    return np.random.default_rng([seed, number]).normal(0, SIGMA, size).astype(np.int64)


@pytest.mark.slow
def test_a_cycle_of_noise_alone_says_so_and_publishes_nothing(coordinator, federate, name, monkeypatch):
    federate(coordinator, 3)
    coordinator.add_model(name)
    assert "Published" in coordinator.run("train", name, "--rounds", 2).stdout

    monkeypatch.setattr(scripted, "gradient", noise_alone)
    said = coordinator.run("train", name, "--rounds", 2).stdout
    assert "no usable data" in said and "Version 1 is still the current one" in said
    assert "Published" not in said

    (report,) = json.loads(coordinator.run("train", name, "--rounds", 2, "--json").stdout)
    assert (report["usable_data"], report["published"], report["version"]) == (False, False, 1)
    assert models.find(coordinator.home.database, name).version == 1
    last = coordinator.json("status")["recent_cycles"][0]
    assert (last["version"], last["error"]) == (None, "it had no usable data")
