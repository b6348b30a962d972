"""Records as boards of rows, with their names, statistics and findings."""
