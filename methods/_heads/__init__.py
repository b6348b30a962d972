"""Linear task heads."""
