"""What a procedure document may hold."""

from kp_proto.limits import KIB, MIB

MAX_PROCEDURE_BYTES = 100 * MIB  # One Word or PDF file
MAX_PROCEDURE_LENGTH = 4 * MIB  # Characters of text in a procedure document; bytes of a Markdown file
MAX_PROCEDURE_PARAGRAPHS = 100_000  # Paragraphs and table cells in a procedure document
MAX_UNPACKED_BYTES = 48 * MIB  # The XML of a Word file, or the streams of a PDF, pictures aside
MAX_ARCHIVE_ENTRIES = 10_000  # Files inside a Word file
MAX_XML_TAGS = 2_000_000  # Tags in a Word file
MAX_TABLE_COLUMNS = 64  # Columns of a table
MAX_PAGES = 1000  # Pages of a PDF
MAX_PAGE_BYTES = 4 * MIB  # Drawing instructions of one PDF page
MAX_PAGE_GLYPHS = 50_000  # Characters on one PDF page
MAX_PAGE_FIGURES = 2000  # Embedded drawings and pictures on one PDF page
MAX_PAGE_RULES = 400  # Ruled lines on a PDF page that is searched for ruled tables
MAX_PDF_MEMORY = 1024 * MIB  # Address space of the process that reads a PDF
MAX_PDF_SECONDS = 120  # Time to read a PDF
MAX_CONDITION_LENGTH = 2 * KIB  # Characters in a sentence that is read as a condition
