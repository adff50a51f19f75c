"""What a package depends on: its store paths, wherever they are kept, and the facts of their files."""
