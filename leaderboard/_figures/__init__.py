"""Boards as figures."""
