"""Reads and relocates one Lua tree: its rocks, its record and its search paths."""
