from contextlib import closing

import pytest

from tests.federation.cluster import Cluster


@pytest.fixture
def cluster(tmp_path, new_home):
    with closing(Cluster(tmp_path, new_home)) as started:
        yield started
