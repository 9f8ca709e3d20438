"""Grids of settings, seeds and label shares."""
