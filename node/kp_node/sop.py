"""Turn a procedure document into an ExpertSOP, and run an SOP's test cases.

    parsed = parse_document("refunds.docx")
    result = extract_by_rules(parsed)
    sop = to_sop(result, "kp:sop:refunds")

Only `extract_decision_tree` sends anything, and it does so through a node's gate. A format's library is
imported when a file of that format is read.
"""

from kp_node.documents.cases import CaseResult, Verdict, run_test_cases
from kp_node.documents.coverage import missing_text
from kp_node.documents.document import (
    Block,
    DocumentMetadata,
    Heading,
    ListItem,
    Paragraph,
    ParseResult,
    Section,
    Table,
)
from kp_node.documents.extraction import ExtractionResult, to_sop
from kp_node.documents.parsers import parse_document, parse_docx, parse_markdown, parse_pdf
from kp_node.documents.rules import extract_by_rules
from kp_node.procedures.llm.extractor import extract_decision_tree
from kp_node.procedures.llm.providers import LLMConfig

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
