"""From what a user types to verdicts: evaluation, fetching and analysis, put together."""
