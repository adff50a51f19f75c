"""From derivations alone to the runtimes that packages will link once they are built."""
