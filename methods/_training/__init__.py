"""What every fit may need: tensors, scaling, L-BFGS and early stopping."""
