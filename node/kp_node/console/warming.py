"""Filling the caches that the first pages would wait for, while the operator signs in.

It is not done at start, so that a node whose console is never opened does not pay the memory.
"""

import logging

from kp_node.audit.remaining import remaining
from kp_node.base.failures import describe_failure
from kp_node.console.rendering import templates
from kp_node.home import Home
from kp_node.search import Query, search

log = logging.getLogger(__name__)


def warm_up(home: Home) -> None:
    try:
        for name in templates.list_templates():
            templates.get_template(name)
        search(home, None, Query("anything", limit=0))
        for name, skill in home.skills().installed.items():
            remaining(home.db, name, skill.policy)
    except Exception as error:
        log.warning("console: %s", describe_failure(error))
