"""Matrix: tells maintainers what changed, and answers them. Nothing here scans."""
