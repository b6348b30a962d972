"""The budgets at which a method is fitted."""

from pydantic import BaseModel, ConfigDict


class Protocol(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    start: int = 40
    step: int = 60
    rounds: int = 5
    annotation_noise: float = 0.0

    def steps(self, available: int) -> list[int]:
        """40, 100, ..., cut short where the training split runs out."""
        wanted = (self.start + self.step * done for done in range(self.rounds + 1))
        return sorted({min(budget, available) for budget in wanted})
