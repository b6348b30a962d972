"""Own images and a real expert: annotate, fit and predict."""
