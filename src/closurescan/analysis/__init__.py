"""From load traces to findings."""
