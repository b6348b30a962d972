"""From images and embeddings to what a concept model reads."""
