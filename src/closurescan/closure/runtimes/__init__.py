"""What is known about particular runtime libraries. It words messages; files decide."""
