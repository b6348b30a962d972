"""Linear task heads, dense and sparse."""
