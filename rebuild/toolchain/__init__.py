"""Finds or fetches compilers, toolkits and libraries."""
