"""The rendered shapes datasets."""
