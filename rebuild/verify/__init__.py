"""Checks that prove what a build holds."""
