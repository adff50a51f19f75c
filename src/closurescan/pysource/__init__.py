"""Python source to facts, whichever Python it was written for."""
