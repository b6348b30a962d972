"""The health report of a dataset."""
