"""One night from one file: sweep, diff, report and notify."""
