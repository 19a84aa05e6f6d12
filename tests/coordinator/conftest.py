import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from kp_coordinator.membership import members
from tests.coordinator.deployment import Deployment
from tests.coordinator.scripted import Scripted
from tests.programs import wait_until

_numbers = itertools.count()


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    # Timeouts longer than any test may last: a test passes only if nothing waits for them.
    deployment = Deployment(tmp_path_factory.mktemp("coordinator"))
    try:
        yield deployment.init(
            round_timeout_seconds=600, offer_timeout_seconds=600, rejoin_timeout_seconds=0
        ).start()
        assert "Traceback" not in deployment.log()
        assert not list(deployment.user_home.iterdir()), "something was written outside the home"
    finally:
        deployment.close()


@pytest.fixture
def coordinator(shared_daemon):
    """A running coordinator with no active member."""
    yield shared_daemon
    database = shared_daemon.home.database
    for member in members.active(database):
        members.revoke(database, member.name)


@pytest.fixture
def deployment(tmp_path):
    """A coordinator of the test's own, not yet initialised."""
    deployment = Deployment(tmp_path)
    yield deployment
    deployment.close()


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def name():
    return f"name-{next(_numbers)}"


@pytest.fixture
def enrol(coordinator):
    """Enrol members that take no part in rounds."""
    return lambda count: [Scripted(coordinator.invite(f"org-{next(_numbers)}")).enrol() for _ in range(count)]


@pytest.fixture
def federate():
    """Enrol members, and have them answer in the background."""
    everyone = []

    def join(deployment, count, pushes=1):
        prefix = f"org-{next(_numbers)}"
        joined = [Scripted(deployment.invite(f"{prefix}-{seed:03}"), seed) for seed in range(count)]
        everyone.extend(joined)
        for member in joined:
            member.enrol().serve(pushes)
        home = deployment.home
        wait_until(lambda: home.online() == [member.name for member in joined])
        return joined

    yield join
    for member in everyone:
        member.stop()
