"""Features, gradients, noise and advice. Nothing here sends anything."""
