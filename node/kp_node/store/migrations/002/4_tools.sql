-- A skill's own tool definitions. A skill without a row has the names in its `allowed-tools`.
CREATE TABLE skill_tools (
    skill TEXT PRIMARY KEY REFERENCES skills ON DELETE CASCADE,
    digest BLOB NOT NULL,
    tools TEXT NOT NULL                   -- as kp_proto.tools writes them
) STRICT;

-- The shared models as the coordinator now defines them, whether or not they have been trained.
CREATE TABLE model_definitions (
    name TEXT PRIMARY KEY,
    digest BLOB NOT NULL,
    skill_md TEXT NOT NULL,
    tools TEXT NOT NULL
) STRICT;

-- What this node has agreed to for the model that is named like a skill. It never leaves.
CREATE TABLE model_agreements (
    name TEXT PRIMARY KEY,
    tools TEXT NOT NULL,                  -- the model's tool names, when first seen or last accepted
    reviewed INTEGER NOT NULL DEFAULT 0,  -- whether an operator accepted them
    matches TEXT NOT NULL DEFAULT '{}'    -- the operator's choices: own name to shared name, or to null
) STRICT;
