"""The extractor that asks a language model. Only `extractor` has effects, and those pass the gate."""
