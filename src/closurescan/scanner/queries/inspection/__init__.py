"""How a target's files were built."""
