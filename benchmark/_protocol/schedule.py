"""The budgets at which a method is fitted, and what its questions cost."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Protocol(BaseModel):
    """A budget is a number of fully annotated images, or as many answers as those would cost."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    start: int = 40
    step: int = 60
    rounds: int = 5
    budgets: tuple[int | Literal["all"], ...] = ()
    """If given, these replace `start`, `step` and `rounds`."""
    image_cost: float = 0.0
    """What opening an image costs, in answers."""
    annotation_noise: float = 0.0
    label_noise: float = 0.0
    """The share of the training and validation task labels that are wrong."""
    annotator: Literal["first", "second"] = "first"
    """The second errs as the dataset's second annotator differs from the first."""

    def wanted(self, available: int) -> list[int]:
        if self.budgets:
            return [available if budget == "all" else budget for budget in self.budgets]
        return [self.start + self.step * done for done in range(self.rounds + 1)]

    def steps(self, available: int) -> list[int]:
        """The budgets in order, cut short where the training split runs out."""
        return sorted({min(budget, available) for budget in self.wanted(available)})

    def cost(self, answers: int, images_opened: int) -> float:
        return answers + self.image_cost * images_opened
