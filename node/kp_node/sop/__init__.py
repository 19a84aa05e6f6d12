"""Turn a procedure document into an ExpertSOP, and run an SOP's test cases.

    parsed = parse_document("refunds.docx")
    result = extract_by_rules(parsed)
    sop = to_sop(result, "kp:sop:refunds")

Only `extract_decision_tree` sends anything, and it does so through a node's gate. A format's library is
imported when a file of that format is read.
"""

from kp_node.sop.cases import CaseResult, Verdict, run_test_cases
from kp_node.sop.coverage import missing_text
from kp_node.sop.document import (
    Block,
    DocumentMetadata,
    Heading,
    ListItem,
    Paragraph,
    ParseResult,
    Section,
    Table,
)
from kp_node.sop.extraction import ExtractionResult, to_sop
from kp_node.sop.llm.extractor import extract_decision_tree
from kp_node.sop.llm.providers import LLMConfig
from kp_node.sop.parsers import parse_document, parse_docx, parse_markdown, parse_pdf
from kp_node.sop.rules import extract_by_rules

__all__ = [
    "Block",
    "CaseResult",
    "DocumentMetadata",
    "ExtractionResult",
    "Heading",
    "LLMConfig",
    "ListItem",
    "Paragraph",
    "ParseResult",
    "Section",
    "Table",
    "Verdict",
    "extract_by_rules",
    "extract_decision_tree",
    "missing_text",
    "parse_document",
    "parse_docx",
    "parse_markdown",
    "parse_pdf",
    "run_test_cases",
    "to_sop",
]
