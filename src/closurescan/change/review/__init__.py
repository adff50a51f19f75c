"""What a change to a package set breaks."""
