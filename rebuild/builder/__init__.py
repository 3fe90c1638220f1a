"""Gathers the facts for a plan, and carries the plan out in a new generation."""
