"""Puts the results of the steps into a new generation, and checks that."""
