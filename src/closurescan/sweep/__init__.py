"""Many packages at once, and over time."""
