"""Gaussian processes: VH-CBM's on Dirichlet-transformed labels, and vh-cbm-focus's linear one."""
