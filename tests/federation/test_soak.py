import random
from contextlib import closing

import pytest

from tests.federation.cluster import Cluster
from tests.federation.soak import FAULTS, TIMEOUTS, soak

pytestmark = pytest.mark.slow


def test_a_short_soak(tmp_path, new_home, monkeypatch):
    for name, value in TIMEOUTS.items():
        monkeypatch.setenv(name, value)
    with closing(Cluster(tmp_path, new_home)) as cluster:
        assert soak(cluster, [None, *FAULTS * 2, None], random.Random(0))["acknowledged"] > 0
