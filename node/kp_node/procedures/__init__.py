"""Importing, revising and sharing procedures."""
