"""Finding, decoding and checking picture files."""
