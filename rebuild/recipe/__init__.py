"""Recipes: their model, how they are loaded, and the order they build in."""
