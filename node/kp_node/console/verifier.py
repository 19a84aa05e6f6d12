"""The verification that the console started, which goes on after its request has been answered."""

import threading

from kp_node.base.failures import describe_failure
from kp_node.console import long_jobs
from kp_node.home import Home
from kp_proto.clock import timestamp


class Verifier:
    """One at a time. `verify` itself stores the result."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._finished = threading.Event()
        self.running_since: str | None = None
        self.failure: str | None = None
        """Why the last one gave no result."""

    def start(self, *, online: bool) -> None:
        with self._lock:
            if self.running_since is None:
                self.running_since, self.failure = timestamp(), None
                self._finished.clear()
                threading.Thread(target=self._run, args=(online,), name="verifying", daemon=True).start()

    def wait(self, seconds: float) -> None:
        self._finished.wait(seconds)

    def _run(self, online: bool) -> None:
        try:
            long_jobs.run(self._home, "verify online" if online else "verify")
        except Exception as error:
            self.failure = describe_failure(error)
        with self._lock:
            self.running_since = None
            self._finished.set()
