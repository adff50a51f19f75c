"""Other revisions of a user's git checkout, in copies of our own where Nix is confined."""
