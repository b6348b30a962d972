"""Concepts as columns: their layout, losses, calibration and thresholds."""
