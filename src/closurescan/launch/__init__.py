"""What gets started or imported, and in what environment. Nothing here runs scanned code."""
