"""Factors and inverses of the symmetric matrices that a GP meets."""

import torch
from torch import Tensor

JITTERS = (1e-8, 1e-7, 1e-6)
_SMALL_SIDE = 64


def safe_cholesky(matrix: Tensor) -> Tensor:
    """L with L Lᵀ = matrix + jitter · I, for the least jitter that rounding errors allow."""
    root, failed = torch.linalg.cholesky_ex(matrix)
    for jitter in JITTERS:
        if not failed.any():
            break
        identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
        matrix = matrix + (failed > 0)[..., None, None] * jitter * identity
        root, failed = torch.linalg.cholesky_ex(matrix)
    if failed.any():
        raise ArithmeticError("the kernel matrix is not positive definite")
    return torch.as_tensor(root)


def quasi_definite_inverse(matrices: Tensor) -> Tensor:
    """Of (batch, n, n) matrices that are positive definite on some rows and negative on the rest.

    Those need no pivoting (Vanderbei, 1995), so they can be inverted by halves, which takes half
    the time of an LU solve. With X = A⁻¹ B and S = (D − Bᵀ X)⁻¹,

        [[A, B], [Bᵀ, D]]⁻¹ = [[A⁻¹ + X S Xᵀ, −X S], [−S Xᵀ, S]].
    """
    if matrices.shape[-1] <= _SMALL_SIDE:
        return torch.as_tensor(torch.linalg.inv_ex(matrices).inverse)
    half = matrices.shape[-1] // 2
    a, b, d = matrices[:, :half, :half], matrices[:, :half, half:], matrices[:, half:, half:]
    a_inverse = quasi_definite_inverse(a)
    x = a_inverse @ b
    s = quasi_definite_inverse(d - b.mT @ x)
    corner = -(x @ s)
    upper = torch.cat([a_inverse - corner @ x.mT, corner], dim=2)
    return torch.cat([upper, torch.cat([corner.mT, s], dim=2)], dim=1)
