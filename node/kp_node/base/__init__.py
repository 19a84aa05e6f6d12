"""What every layer may use: settings, keys, the privacy rules and the text encoder."""
