"""Solvers that fit all concepts at once."""
