"""Boards as tables, in Markdown, CSV and LaTeX."""
