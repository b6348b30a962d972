"""From options to cells."""
