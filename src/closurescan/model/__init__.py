"""Frozen types with no I/O."""
