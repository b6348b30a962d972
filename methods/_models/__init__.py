"""Pretrained encoders and detectors."""
