"""The type of the callback that a task reports progress with."""

from kp_runtime.supervisor import Progress

__all__ = ["Progress"]
