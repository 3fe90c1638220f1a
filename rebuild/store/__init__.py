"""Generations of an install, and the one symlink that makes one of them live."""
