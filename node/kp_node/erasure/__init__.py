"""Erasing what is stored, and everything that was derived from it."""
