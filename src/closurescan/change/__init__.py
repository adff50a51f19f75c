"""Changes to a package set: reviewing one, bisecting for one, and writing one that cures."""
