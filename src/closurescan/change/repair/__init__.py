"""Overlays that cure a clash, each proven before it is offered."""
