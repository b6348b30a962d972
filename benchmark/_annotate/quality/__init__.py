"""The audit, and the advice that follows from it."""
