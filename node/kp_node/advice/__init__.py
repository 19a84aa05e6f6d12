"""Answering an agent's questions from the local and the shared model."""
