"""Gaussian processes on Dirichlet-transformed concept labels."""
