"""What an agent imports to talk to its own node. It imports nothing else of the node."""

from kp_node.client.adapter import conversation
from kp_node.client.calls import AsyncClient, Client
from kp_node.client.model_clients import with_tool_advice
from kp_node.client.run import Run, current_run
from kp_node.client.tools import tool
from kp_proto.errors import (
    AuthenticationError,
    KPError,
    NotFoundError,
    RateLimitError,
    SanitizationError,
    UnreachableError,
    ValidationError,
)

__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "KPError",
    "NotFoundError",
    "RateLimitError",
    "Run",
    "SanitizationError",
    "UnreachableError",
    "ValidationError",
    "conversation",
    "current_run",
    "tool",
    "with_tool_advice",
]
