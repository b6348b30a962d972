"""Rules that choose which concept labels to pay for."""
