"""Recorded runs: how they are stored, grouped by cause and compared."""
