"""Which shared objects a Python import opens, and in what order."""
