"""The basis in which a ridge penalty, and the curvature of a linear model, are diagonal."""

import torch
from torch import Tensor


def principal_axes(points: Tensor) -> tuple[Tensor, Tensor]:
    """Squared singular values and (dimensions, axes) directions, from the smaller Gram matrix."""
    few_rows = len(points) < points.shape[1]
    gram = points @ points.T if few_rows else points.T @ points
    eigenvalues, axes = (part.to(points.device) for part in torch.linalg.eigh(gram.cpu()))
    real = eigenvalues > 1e-6 * eigenvalues[-1].abs()
    eigenvalues, axes = eigenvalues[real], axes[:, real]
    return eigenvalues, points.T @ axes / eigenvalues.sqrt() if few_rows else axes
