"""What the supervised baselines share: encoders, data, layers and one training loop."""
