"""The rows that ship in the package."""
