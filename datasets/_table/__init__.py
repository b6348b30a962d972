"""Users' own tables and folders."""
