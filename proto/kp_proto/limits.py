"""Every limit that the product enforces. docs/limits.md is generated from the comments here."""

KIB = 1024
MIB = 1024 * KIB

# Input
MAX_RECORD_BYTES = 32 * MIB  # One trace, chat log or other record
MAX_DOCUMENT_BYTES = 512 * MIB  # One JSON document; JSON Lines files have no limit
MAX_NESTING = 100  # Depth of arrays and objects in a record
MAX_STEPS = 20_000  # Steps in one trace
MAX_SKILL_BYTES = 1 * MIB  # One SKILL.md
MAX_DEFINITIONS_BYTES = 8 * MIB  # The tool definitions of one skill or shared model
MAX_FRONT_MATTER_LENGTH = 64 * KIB  # Characters in the front matter of a SKILL.md
MAX_NAME_LENGTH = 200  # Characters in the name of a skill, tool, member or agent
MAX_TEXT_CHARACTERS = 2000  # Characters of one message that the advisor reads
MAX_LOCAL_UNITS = 5000  # Newest privacy units of a skill that its local model learns from
MAX_SCORED_AT_ONCE = 1000  # Conversations of a skill that are scored in one pass; of more, the newest
MAX_EVALUATED_TRACES = 10_000  # Traces after which `evaluate` reads no more of the logs
MAX_EVALUATED_CONVERSATIONS = 2000  # Conversations that `evaluate` uses; of more, a random sample
MAX_SCORES = 2000  # Newest scored conversations of a skill that its figures cover
MIN_COVERAGE = 0.5  # Lowest coverage that a shortlist can be asked for
DEFAULT_COVERAGE = 0.99  # Coverage of a shortlist when none is asked for
MAX_BLANK_LINES = 1_000_000  # Blank lines in a row, after which the rest of a file is not read
MAX_BAD_RUN = 10_000  # Bad records in a row, after which the rest of a file is not read
MAX_SESSION_PART_BYTES = 1 * MIB  # Lines of a coding session after which its next trace begins
MAX_OPEN_SESSIONS = 64  # Files whose place `ingest --follow` keeps; another is read again when it changes
MAX_UNKNOWN_NAMES = 200  # Files, and kinds of span, of no known format that `status` names

# Privacy
MIN_EPSILON = 0.01  # Smallest ε of a skill
MAX_EPSILON = 20.0  # Largest ε of a skill
MIN_DELTA = 1e-10  # Smallest δ of a skill
MAX_DELTA = 1e-3  # Largest δ of a skill

# Cycles
MIN_COHORT = 3  # Fewest nodes in a round
MAX_COHORT = 1000  # Most nodes in a round
MAX_SUCCESSIONS = 8  # Key rotations of one member that a pin follows at once
MAX_OFFERS_PER_CYCLE = 4  # Times that one member is offered a cycle: at its start, and on each return
MAX_ROUNDS = 200  # Rounds in a cycle
MAX_MODELS = 1000  # Shared models in a federation
MAX_TOOLS = 1000  # Tools in a skill or a shared model
MAX_TOOLS_LENGTH = 64_000  # Characters in all of their names
MIN_FREE_BYTES = 256 * MIB  # Free disk space under which a node answers no offer or round
MAX_UNIT_STEPS = 32  # Calls of one conversation that feed a gradient, taken from all parts of it
MAX_EXCLUDED_WORDS = 5000  # Words and phrases that a skill keeps out of its gradients
MAX_WEIGHT = 1e4  # Magnitude of a model weight
MAX_UPDATE_VALUES = 1_500_000  # Values in one masked update
MAX_MESSAGE_BYTES = 16 * MIB  # One message between a node and the coordinator
MAX_COUNT = 2**52  # The count in a round's sum: over a billion units, at the largest ε and cohort
MAX_IMPOSSIBLE_ROUNDS = 3  # Rounds with an impossible sum at which a cycle stops
MAX_MODEL_VERSIONS = 20  # Versions of a model that the coordinator keeps

# The ledger
MAX_EPOCHS = 1000  # Epochs of one ledger that the coordinator witnesses
MAX_WITNESS_KEYS = 100  # Witness keys that a node takes in its life
RECEIPT_DAYS = 400  # Days that the coordinator keeps its record of messages whose receipts were collected
MAX_RECEIPT_MESSAGES = 10_000  # Messages in one receipt
MAX_UNLISTED_RECEIPTS = 1_000_000  # Messages that a node takes receipts for beyond the size of its ledger
MAX_AUDIT_LINE_BYTES = 64 * KIB  # One line of an audit export
MAX_REPORT_ROWS = 100  # Rows of each table in an audit report; the rest are cut

# The pool
MAX_PATTERN_CALLS = 16  # Calls of a run that its pattern keeps, after repeats are collapsed
MAX_PATTERN_MS = 120_000  # Duration that a run counts for in its pattern's average
MAX_RELEASE_PATTERNS = 2000  # Patterns in one release; the most used go first
MAX_CONTRIBUTION_BYTES = 256 * KIB  # One shared pattern, procedure or SKILL.md
MAX_POOL_ENTRIES = 200_000  # Entries in the pool, and in a node's mirror of it
MAX_GLYPH_VARIANTS = 8  # Ideographic variation selectors in one text; each could carry a hidden byte
MAX_IDENTITIES = 200  # Names and ids of authors, agents and validators in one shared unit
MAX_IDENTITY_LENGTH = 1000  # Characters in one of them
MAX_HISTORY = 100  # Awards that a member is shown
MAX_PAGE_ENTRIES = 2000  # Entries in one page of the mirror
MAX_MIRROR_PAGE_BYTES = 1 * MIB  # Content in one page of the mirror, before its last entry
MAX_MEMBER_PARTS = 50_000  # Entries of the pool in which one member has a part
MAX_MEMBER_BYTES = 64 * MIB  # Text that one member has in the pool
MAX_LONE_USES = 100  # Uses that one member counts for in a pattern, unless the others together have more
MAX_VOTE_POINTS = 100  # Hundredths of KP-REP that one vote weighs

# OpenTelemetry
MAX_REQUEST_BYTES = 64 * MIB  # One OTLP request, before and after decompression
MAX_REQUEST_SPANS = 100_000  # Spans in one OTLP request
MAX_REQUEST_VALUES = 2_000_000  # Attributes and other values in one OTLP request
MAX_ATTRIBUTE_NESTING = 30  # Depth of arrays and maps in a span's attribute
MAX_QUEUED_REQUESTS = 256  # OTLP requests that are being read or stored
MAX_QUEUED_BYTES = 2 * MAX_REQUEST_BYTES  # Their bodies together
MAX_DUE_TRACES = 50_000  # Traces that are ready to be assembled, before exporters are told to wait
MAX_EXPORT_SECONDS = 60  # How long one OTLP request may hold its place in the queue
MAX_TRACE_BYTES = 256 * MIB  # What is kept of the spans of one OpenTelemetry trace

# The HTTP API
MAX_PENDING_SKILLS = 20  # Skills that one agent may have waiting for the operator
MAX_ISSUES = 50  # Wrong fields named in one answer
MAX_PAGE_ITEMS = 100  # Items in one answer; a larger limit is lowered to this
MAX_REQUESTS_AT_ONCE = 512  # Requests that the API holds at one time
MAX_BYTES_AT_ONCE = 96 * MIB  # Their bodies together
MAX_BATCH_UNITS = 1000  # Units in one call to /v1/knowledge/batch
MAX_FEEDBACK_LENGTH = 10_000  # Characters in the feedback of a vote
MAX_BODY_SECONDS = 120  # Time for a request's body to arrive
MAX_CALL_SECONDS = 3600  # Time for one request to be sent and answered, such as an export
MAX_AGENT_CONNECTIONS = 2048  # Connections of one agent; a further one closes the quietest
MAX_HELD_CONVERSATIONS = 5000  # Conversations whose history the node holds in memory for advice
MAX_HELD_BYTES = 32 * MIB  # Their messages together, as JSON
MAX_HELD_MINUTES = 60  # Time without a question after which a history is dropped
MAX_AGENT_TOOLS = 10_000  # Tools that an agent names in a question
MAX_SEARCH_BYTES = 4 * MIB  # Units in one page of search results, before its last one
MAX_MCP_UNITS = 10  # Units in the answer of MCP's search
MAX_MCP_LENGTH = 8000  # Characters of text in that answer
MAX_HEADER_BYTES = 64 * KIB  # The request line and headers of one request
MAX_TRAINING_WAIT_SECONDS = 25  # How long a question waits when no model can answer it yet

# Procedure documents
MAX_ANSWER_BYTES = 4 * MIB  # One answer of a language model
MAX_ATTEMPTS = 4  # Times that one request is sent to a language model that is busy or silent
MAX_RETRY_SECONDS = 120  # A Retry-After that is waited for
MAX_PROCEDURE_BYTES = 100 * MIB  # One Word or PDF file
MAX_PROCEDURE_LENGTH = 4 * MIB  # Characters of text in a procedure document; bytes of a Markdown file
MAX_PROCEDURE_PARAGRAPHS = 100_000  # Paragraphs and table cells in a procedure document
MAX_PROCEDURE_UNPACKED_BYTES = 48 * MIB  # The XML of a Word file, or the streams of a PDF, pictures aside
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

# Search
MAX_QUERY_LENGTH = 10_000  # Characters in the text of a search
MAX_PAGE_UNITS = 1000  # Units in one page of search results
MAX_FEW_SHOT_LENGTH = 16_000  # Characters of few-shot text
MAX_CACHED_VECTOR_BYTES = 512 * MIB  # Vectors that a process keeps in memory; older ones are read each time
MAX_INDEXED_LENGTH = 200_000  # Characters of a unit that search by words covers

# The console
MAX_CODE_MINUTES = 5  # Life of a sign-in code
MAX_IDLE_MINUTES = 30  # Time without a request that ends a console session
MAX_SESSION_HOURS = 8  # Life of a console session
MAX_FORM_BYTES = 16 * KIB  # One form sent to the console
MAX_FORM_SECONDS = 10  # Time for it to arrive

# The Python client
MAX_SPOOL_BYTES = 256 * MIB  # Traces waiting on disk for one node and key
MAX_RUN_LENGTH = 1 * MIB  # Characters of a run after which its values are kept short
MAX_RUN_EVENTS = MAX_STEPS // 4  # Turns and calls recorded of one run; a call makes up to three steps
MAX_OPEN_CONVERSATIONS = 1000  # Conversations that the adapters in one process follow
MAX_RUN_IDLE_SECONDS = 600  # Time without a call to the model after which an adapter sends a run unfinished
MAX_LOGGED_RUN_LENGTH = 8 * MIB  # Characters of a run after which an adapter begins another trace
MAX_QUEUE_LENGTH = 32 * MIB  # Characters of finished runs that wait in an agent's memory
MAX_VALUE_LENGTH = 64 * KIB  # Characters kept of one turn, result or set of arguments
MAX_VALUE_DEPTH = 20  # Depth of lists and objects kept in one

# The coordinator
MAX_INVITATION_HOURS = 720  # Longest life of an invitation
MAX_TIMEOUT_SECONDS = 3600  # Longest wait for the replies to an offer or a round
MAX_CYCLE_RECORDS = 2000  # Finished cycles that the coordinator remembers
MAX_STRANGER_CONNECTIONS = 512  # Connections to the Fleet port or a node's API that have shown no key
MAX_STRANGER_SECONDS = 10  # Time from connecting to the head of a call, on either
MAX_MEMBER_CONNECTIONS = 16  # Connections of one member to the Fleet port
MAX_CALL_BYTES = 4 * KIB  # One Fleet call that carries no reply
MAX_PREVIEW = 10_000  # Times that `schedule --preview` prints
