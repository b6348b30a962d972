"""The regression gate: what changed between two runs, beyond the noise of their seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmark._common import markdown
from benchmark._results import MetricInfo, Record, RecordError, Snapshot, Step
from benchmark.leaderboard._boards import grouped
from benchmark.leaderboard._formats import pipe_table
from benchmark.metrics import METRICS_VERSION

Verdict = Literal["regression", "missing", "new null", "possible leak", "slower", "improved", "new"]

FLOOR = 0.01
_FAILING = ("regression", "missing", "new null")
_ORDER: tuple[Verdict, ...] = (
    "regression",
    "missing",
    "new null",
    "possible leak",
    "slower",
    "improved",
    "new",
)
_STANDARD_ERRORS = 2.0
_LEAK_GAIN = 0.1
_SLOWER_FACTOR, _SLOWER_SECONDS = 1.5, 1.0
_MOST_LINES = 100


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    row: str
    what: str
    old: float | None = None
    new: float | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class Comparison:
    findings: list[Finding]
    compared: int

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not any(f.verdict in _FAILING for f in self.findings)

    def as_markdown(self) -> str:
        verdicts = [finding.verdict for finding in self.findings]
        counts = ", ".join(f"{verdicts.count(v)} {v}" for v in _ORDER if v in verdicts)
        parts = [
            f"## Benchmark gate: {'passed' if self.passed else 'FAILED'}",
            f"{self.compared:,} values compared: {counts or 'no change beyond tolerance'}."
            if self.compared
            else "Nothing was compared: the runs have no metric value in common.",
        ]
        if "possible leak" in verdicts:
            parts.append("A gain this large may be a leak: check that `fit` sees no test data.")
        lines = [
            [
                f"**{f.verdict}**" if f.verdict in _FAILING else f.verdict,
                markdown(f.row),
                markdown(f.what),
                *("" if x is None else f"{x:.4f}" for x in (f.old, f.new, f.tolerance)),
            ]
            for f in sorted(self.findings, key=lambda finding: _ORDER.index(finding.verdict))
        ]
        if lines:
            parts.append(
                pipe_table(
                    ["Verdict", "Row", "What", "Old", "New", "Tolerance"], lines[:_MOST_LINES]
                )
            )
        if len(lines) > _MOST_LINES:
            parts.append(f"{len(lines) - _MOST_LINES} more lines are not shown.")
        return "\n\n".join(parts) + "\n"


def _refuse_incomparable(old: Sequence[Record], new: Sequence[Record]) -> None:
    aspects = {
        "variant or annotation noise": lambda r: r.title,
        "data": lambda r: r.dataset.data_hash,
        "split": lambda r: r.dataset.split_hash,
        "DCI depth": lambda r: r.dataset.dci_depth,
        "metric version": lambda r: max(r.metrics_version, METRICS_VERSION),
    }
    before, after = (
        grouped((r for r in run if r.steps), lambda r: r.dataset.name) for run in (old, new)
    )
    for name in before.keys() & after.keys():
        for aspect, of in aspects.items():
            was, now = ({of(record) for record in run[name]} for run in (before, after))
            if not (was <= now or now <= was):
                raise RecordError(
                    f"the runs cannot be compared: {name} differs in {aspect} "
                    f"({min(was - now)} against {min(now - was)}); run both the same way"
                )


def _at(records: Sequence[Record], budget: int) -> list[Step]:
    return [step for record in records for step in record.steps if step.budget == budget]


def _judge(
    name: str, info: MetricInfo, old: list[float], new: list[float], floor: float
) -> tuple[Verdict | None, float]:
    before, after = float(np.mean(old)), float(np.mean(new))
    # From the old seeds alone: a fault that scatters the new ones must not widen its own gate.
    spread = float(np.std(old, ddof=1)) if len(old) > 1 else 0.0
    error = spread * math.sqrt(1 / len(old) + 1 / len(new))
    tolerance = max(floor * max(1.0, abs(before)), _STANDARD_ERRORS * error)
    gain = (after - before) * (1 if info.higher_is_better else -1)
    if info.higher_is_better is None or abs(gain) <= tolerance:
        return None, tolerance
    if gain < 0:
        return "regression", tolerance
    accuracy = name in ("f1_task", "f1_concept", "roc_auc_concept", "average_precision")
    implausible = accuracy and gain > 3 * tolerance and (gain > _LEAK_GAIN or after > 0.999)
    return "possible leak" if implausible else "improved", tolerance


def _compare_row(
    row: str, old: list[Record], new: list[Record], floor: float
) -> Iterator[Finding | None]:
    """A finding, or None, for each value compared."""
    finished = {record.seed: record for record in new if record.steps}
    errors = {record.seed: f"failed: {record.error}" for record in new}
    for record in old:
        if record.seed not in finished:
            yield Finding(
                "missing", row, f"seed {record.seed} {errors.get(record.seed, 'is absent')}"
            )
    old = [record for record in old if record.seed in finished]
    new = [finished[record.seed] for record in old]
    for budget in sorted({step.budget for record in old for step in record.steps}):
        before, after = _at(old, budget), _at(new, budget)
        if len(after) < len(before):
            yield Finding("missing", row, f"budget {budget} is absent")
            continue
        for name, info in old[0].metric_info.items():
            if info.version != new[0].metric_info.get(name, info).version:
                continue
            was, now = (
                [v for s in steps if (v := s.value(name)) is not None] for steps in (before, after)
            )
            what = f"{name} at {budget}"
            if len(now) < len(was):
                yield Finding("new null", row, what, float(np.mean(was)))
            elif was:
                verdict, tolerance = _judge(name, info, was, now, floor)
                yield verdict and Finding(
                    verdict, row, what, float(np.mean(was)), float(np.mean(now)), tolerance
                )
    if old:
        took, takes = (
            sum(s.fit_seconds or 0 for r in run for s in r.steps) / len(run) for run in (old, new)
        )
        if took and takes > max(took * _SLOWER_FACTOR, took + _SLOWER_SECONDS):
            yield Finding("slower", row, "fit seconds", took, takes)


def compare(old: Sequence[Record], new: Sequence[Record], floor: float = FLOOR) -> Comparison:
    _refuse_incomparable(old, new)

    def row(record: Record) -> str:
        return f"{record.title}, {record.method}, {record.backbone}"

    before, after = grouped((record for record in old if record.steps), row), grouped(new, row)
    results: list[Finding | None] = [
        Finding("new", name, "not in OLD") for name in after if name not in before
    ]
    for name, records in before.items():
        if name in after:
            results += _compare_row(name, records, after[name], floor)
        else:
            results.append(Finding("missing", name, "the row is absent"))
    compared = sum(
        r is None or r.verdict in ("regression", "improved", "possible leak") for r in results
    )
    return Comparison([result for result in results if result], compared)


def snapshot_json(records: Sequence[Record]) -> str:
    """What `compare` reads of the records, small enough to commit."""
    values = {"metrics": {"__all__": {"value"}}, "budget": True, "fit_seconds": True}
    whole = ("method", "backbone", "seed", "supervision", "setup_hash", "protocol", "error")
    kept = dict.fromkeys((*whole, "metrics_version", "metric_info"), True) | {
        "steps": {"__all__": values}
    }
    dataset = dict.fromkeys(
        ("name", "variant", "data_hash", "split_hash", "sizes", "dci_depth"), True
    )
    lines = (
        record.model_dump_json(include=kept | {"dataset": dataset}, exclude_defaults=True)  # type: ignore[arg-type]
        for record in records
    )
    version = Snapshot(records=[]).format_version
    return f'{{"format_version": {version}, "records": [\n' + ",\n".join(lines) + "\n]}\n"
