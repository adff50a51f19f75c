"""Runs real imports in a sandbox, and records what they load."""
