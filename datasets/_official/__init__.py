"""Loaders of published datasets, in their official layouts."""
