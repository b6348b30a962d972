"""What the supervised baselines on frozen embeddings share: data, layers and one training loop."""
