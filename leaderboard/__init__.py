"""Stored records to tables, figures, pages and comparisons. Reached through the command line."""
