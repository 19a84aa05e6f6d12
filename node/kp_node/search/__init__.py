"""Finding units by their words and by their meaning."""

from kp_node.search.query import Query, Results
from kp_node.search.ranking import search

__all__ = ["Query", "Results", "search"]
