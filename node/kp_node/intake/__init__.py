"""Turns what agents and operators provide into knowledge units."""
