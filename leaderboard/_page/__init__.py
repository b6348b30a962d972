"""Boards as one offline page."""
