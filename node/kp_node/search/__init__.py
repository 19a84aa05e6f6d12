"""Finding units by their words and by their meaning."""

from kp_node.search.query import Page, Query
from kp_node.search.ranking import search

__all__ = ["Page", "Query", "search"]
