"""One file for each command: arguments in, exit status out."""
