"""The files that `report` writes and reads."""
