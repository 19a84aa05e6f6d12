"""The node as a Flower SuperNode. Every import of Flower's internals is in this package."""

import kp_runtime.telemetry  # noqa: F401
