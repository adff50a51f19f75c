"""One read-only view of files, wherever they are kept, and the cache of their facts."""
