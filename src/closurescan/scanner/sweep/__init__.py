"""Scans and forecasts of many packages at once."""
