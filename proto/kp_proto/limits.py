"""Every limit that the product enforces. docs/limits.md is generated from the comments here."""

KIB = 1024
MIB = 1024 * KIB

# Input
MAX_RECORD_BYTES = 32 * MIB  # One trace, chat log or other record
MAX_DOCUMENT_BYTES = 512 * MIB  # One JSON document; JSON Lines files have no limit
MAX_NESTING = 100  # Depth of arrays and objects in a record
MAX_STEPS = 20_000  # Steps in one trace
MAX_SKILL_BYTES = 1 * MIB  # One SKILL.md
MAX_FRONT_MATTER_LENGTH = 64 * KIB  # Characters in the front matter of a SKILL.md
MAX_NAME_LENGTH = 200  # Characters in the name of a skill, tool, member or agent
MAX_LOCAL_UNITS = 5000  # Newest privacy units of a skill that its local model learns from

# Privacy
MIN_EPSILON = 0.01  # Smallest ε of a skill
MAX_EPSILON = 20.0  # Largest ε of a skill
MIN_DELTA = 1e-10  # Smallest δ of a skill
MAX_DELTA = 1e-3  # Largest δ of a skill

# Cycles
MIN_COHORT = 3  # Fewest nodes in a round
MAX_COHORT = 1000  # Most nodes in a round
MAX_ROUNDS = 200  # Rounds in a cycle
MAX_MODELS = 1000  # Shared models in a federation
MAX_TOOLS = 256  # Tools in a shared model
MAX_UNIT_STEPS = 32  # Steps of one privacy unit that feed a gradient
MAX_WEIGHT = 1e4  # Magnitude of a model weight
MAX_UPDATE_VALUES = 2**20  # Values in one masked update
MAX_MESSAGE_BYTES = 16 * MIB  # One message between a node and the coordinator

# The ledger
MAX_EPOCHS = 1000  # Epochs of one ledger that the coordinator witnesses
MAX_RECEIPT_MESSAGES = 10_000  # Messages in one receipt
MAX_UNLISTED_RECEIPTS = 1_000_000  # Messages that a node takes receipts for beyond the size of its ledger
MAX_AUDIT_LINE_BYTES = 64 * KIB  # One line of an audit export

# The pool
MAX_PATTERN_CALLS = 16  # Calls of a run that its pattern keeps, after repeats are collapsed
MAX_PATTERN_MS = 120_000  # Duration that a run counts for in its pattern's average
MAX_RELEASE_PATTERNS = 2000  # Patterns in one release; the most used go first
MAX_CONTRIBUTION_BYTES = 256 * KIB  # One shared pattern, procedure or SKILL.md
MAX_POOL_ENTRIES = 200_000  # Entries in the pool, and in a node's mirror of it
