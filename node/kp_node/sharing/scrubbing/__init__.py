"""Turn an authored pattern, SOP or SKILL.md into the exact text that an operator may approve.

Nothing here does I/O, and the same input always gives the same bytes.
"""

from kp_node.sharing.scrubbing.redactor import Removal, Scrubbed
from kp_node.sharing.scrubbing.skill import scrub_skill
from kp_node.sharing.scrubbing.unit import scrub_unit

__all__ = ["Removal", "Scrubbed", "scrub_skill", "scrub_unit"]
