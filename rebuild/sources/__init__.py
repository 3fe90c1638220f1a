"""Checkouts, git, work copies and edits."""
