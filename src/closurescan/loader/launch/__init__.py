"""Which program gets started, and in what environment. Nothing here runs scanned code."""
