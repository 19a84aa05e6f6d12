"""Shared models, and the cycles that train them. Nothing here opens a socket."""
