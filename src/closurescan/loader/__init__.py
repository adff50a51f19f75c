"""glibc's dynamic loader, as a pure function of a view of files."""
