"""Binary caches, read without Nix and without installing anything."""
