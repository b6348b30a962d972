"""A saved model's predictions, as a table and as a page with the pictures."""

import base64
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from benchmark._common import Array, InputError, spreadsheet, write_text
from benchmark._expert.server import ASSETS, jpeg
from benchmark.datasets import ImageFiles, Schema
from benchmark.leaderboard import ASSETS as REPORT_ASSETS
from benchmark.methods import Prediction

MOST_ON_PAGE = 300
_MARK = b'content="cbm-benchmark"'


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    schema: Schema
    classes: tuple[str, ...]
    files: ImageFiles | None
    prediction: Prediction
    labels_before: Array
    corrected: tuple[int, ...]
    score_std: Array
    contributions: Array
    """(images, concepts), in logits."""
    unfamiliar: Array

    @cached_property
    def _values(self) -> Array:
        return self.schema.most_probable(self.prediction.decisions(self.schema))

    @cached_property
    def _doubt(self) -> Array:
        """(images, concepts): the probability that the value given is wrong."""
        probabilities = np.asarray(self.prediction.concept_probabilities)
        doubt = np.empty(self._values.shape)
        for index, (concept, columns) in enumerate(
            zip(self.schema.concepts, self.schema.slices, strict=True)
        ):
            own = probabilities[:, columns]
            own = np.hstack([1 - own, own]) if concept.is_binary else own
            doubt[:, index] = 1 - own[np.arange(len(own)), self._values[:, index]]
        return doubt

    def _names(self) -> list[str]:
        return list(map(str, self.files.paths if self.files else range(len(self.unfamiliar))))

    def as_frame(self) -> pd.DataFrame:
        task, classes = self.prediction.task_probabilities, np.array(self.classes)
        columns: dict[str, Any] = {
            "image": self._names(),
            "label": classes[task.argmax(axis=1)],
            "label_probability": task.max(axis=1),
            "unfamiliar": self.unfamiliar,
        }
        if self.corrected:
            columns["label_before_correction"] = classes[self.labels_before]
        for index, concept in enumerate(self.schema.concepts):
            columns[f"value:{concept.name}"] = np.array(concept.values)[self._values[:, index]]
            columns[f"uncertainty:{concept.name}"] = self._doubt[:, index]
            columns[f"contribution:{concept.name}"] = self.contributions[:, index]
        for index, name in enumerate(self.schema.activation_names):
            columns[f"probability:{name}"] = np.asarray(self.prediction.concept_probabilities)[
                :, index
            ]
            columns[f"logit_std:{name}"] = self.score_std[:, index]
        return pd.DataFrame(columns)

    def _card(self, row: int, name: str) -> dict[str, Any]:
        task, effects = self.prediction.task_probabilities[row], self.contributions[row]
        order = sorted(
            range(len(effects)), key=lambda n: (n not in self.corrected, -abs(effects[n]))
        )
        return {
            "name": name,
            "jpeg": self.files and base64.b64encode(jpeg(self.files.open(row), 320)).decode(),
            "label": self.classes[task.argmax()],
            "probability": float(task.max()),
            "before": self.classes[self.labels_before[row]] if self.corrected else None,
            "unfamiliar": self.unfamiliar[row],
            "concepts": [
                {
                    "name": self.schema.concepts[n].name,
                    "value": self.schema.concepts[n].values[self._values[row, n]],
                    "certainty": 1 - self._doubt[row, n],
                    "corrected": n in self.corrected,
                    "effect": effects[n],
                    "share": abs(effects[n]) / max(np.abs(effects).max(), 1e-9),
                }
                for n in order
            ],
        }

    def write(self, folder: Path) -> None:
        table, page = folder / "predictions.csv", folder / "predictions.html"
        if (table.exists() or page.exists()) and not (page.exists() and _MARK in page.read_bytes()):
            raise InputError(f"{folder}: holds predictions that are not ours; choose another --out")
        loader = jinja2.FileSystemLoader([ASSETS, REPORT_ASSETS])
        template = jinja2.Environment(loader=loader, autoescape=True).get_template(
            "predictions.html"
        )
        names, frame = self._names(), self.as_frame()
        cards = [self._card(row, name) for row, name in enumerate(names[:MOST_ON_PAGE])]
        write_text(page, template.render(cards=cards, total=len(names)))
        numbers = dict.fromkeys(frame.select_dtypes("number").columns, float)
        write_text(
            table,
            spreadsheet([frame.columns, *frame.astype(numbers).round(5).itertuples(index=False)]),
        )
