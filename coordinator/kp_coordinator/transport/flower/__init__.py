"""Flower's SuperLink, embedded. Every use of Flower, and so of its internals, is in this package."""

import kp_runtime.telemetry  # noqa: F401  (before any module here imports flwr)
