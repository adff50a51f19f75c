"""The checks of one package."""
