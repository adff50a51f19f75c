"""The files in which users give settings."""
