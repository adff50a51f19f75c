"""Bytes to facts: ELF files, read through their program headers."""
