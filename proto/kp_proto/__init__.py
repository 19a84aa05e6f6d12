"""What a node and a coordinator agree on: units, messages, the model and the masking. No I/O."""
