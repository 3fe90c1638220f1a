"""What is wrong, from a log or from the install itself, and what mends it."""
