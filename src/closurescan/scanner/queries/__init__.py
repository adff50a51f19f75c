"""Questions about a target other than its verdict."""
