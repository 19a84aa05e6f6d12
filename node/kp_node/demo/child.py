"""Runs one of the two programs until standard input closes, which it does however the demo ends."""

import os
import pkgutil
import signal
import sys
import threading
import time

_GRACE_SECONDS = 5


def _end_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    del sys.argv[0]
    pkgutil.resolve_name(f"{sys.argv[0]}.cli:main")()
