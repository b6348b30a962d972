"""The regression gate: what changed between two runs, seed by seed and concept by concept."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from scipy.special import stdtrit

from benchmark._common import Array, InputError, markdown
from benchmark._results import BUILT_IN_METRICS, MetricInfo, Record, Step
from benchmark.leaderboard._boards.boards import grouped, make_rows
from benchmark.leaderboard._boards.joining import difference
from benchmark.leaderboard._boards.naming import settings_text
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._boards.wording import listed
from benchmark.leaderboard._tables.formats import pipe_table
from benchmark.metrics import METRICS_VERSION

Verdict = Literal[
    "regression",
    "other model",
    "missing",
    "new null",
    "possible leak",
    "other inputs",
    "other weights",
    "other settings",
    "slower",
    "improved",
    "new",
]
_ORDER: tuple[Verdict, ...] = get_args(Verdict)
_FAILING = _ORDER[:4]

FLOOR = 0.01
_FLOORS_PER_CONCEPT = 5
_STANDARD_ERRORS = 2.0
_LEAK_GAIN, _LEAK_TOLERANCES, _PERFECT = 0.1, 3, 0.999
_SLOWER_FACTOR, _SLOWER_SECONDS = 1.5, 1.0
_SUCCESSORS = {("f1_concept", 1): "f1_own", ("f1_task", 1): "f1_task_most_probable"}
"""The metrics that carry on an earlier version's definition, so that its snapshots still gate."""
_MOST_LINES, _MOST_CULPRITS = 100, 8


@dataclass(frozen=True)
class Change:
    verdict: Verdict
    row: str
    what: str
    old: float | None = None
    new: float | None = None
    tolerance: float | None = None
    is_of_concept: bool = field(default=False, kw_only=True)


@dataclass
class Comparison:
    findings: list[Change] = field(default_factory=list)
    compared: int = 0
    concepts_compared: int = 0
    """The values of single concepts, which `compared` leaves out."""
    culprits: dict[str, list[str]] = field(default_factory=dict)
    """By row, the concepts that fell, the worst first."""
    redefined: set[str] = field(default_factory=set)
    lacks_concepts: bool = False

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not any(f.verdict in _FAILING for f in self.findings)

    def _remarks(self) -> Iterator[str]:
        for row, concepts in self.culprits.items():
            yield f"Concepts that fell in {row}: {listed(concepts, _MOST_CULPRITS)}."
        if any(finding.verdict == "possible leak" for finding in self.findings):
            yield "A gain this large may be a leak: check that fit sees no test data."
        if self.redefined:
            yield f"Not compared, as their definition changed: {', '.join(sorted(self.redefined))}."
        if self.lacks_concepts:
            yield "Single concepts were not checked: one side has only their mean."

    def _summary(self) -> str:
        """Each count of findings stands beside the number of values that it is out of."""

        def counts(findings: Iterable[Change]) -> str:
            found = Counter(finding.verdict for finding in findings)
            return ", ".join(f"{found[verdict]} {verdict}" for verdict in _ORDER if found[verdict])

        unchanged = "no change beyond tolerance"
        of_values = [f for f in self.findings if f.tolerance is not None]
        of_means = counts(f for f in of_values if not f.is_of_concept)
        sentences = [f"{self.compared:,} values compared: {of_means or unchanged}."]
        if not self.compared:
            sentences = ["Nothing was compared: the runs have no metric value in common."]
        if self.concepts_compared:
            found = counts(f for f in of_values if f.is_of_concept) or unchanged
            sentences.append(f"{self.concepts_compared:,} values of single concepts: {found}.")
        if others := counts(f for f in self.findings if f.tolerance is None):
            sentences.append(f"Besides: {others}.")
        return " ".join(sentences)

    def as_markdown(self) -> str:
        parts = [
            f"## Benchmark gate: {'passed' if self.passed else 'FAILED'}",
            self._summary(),
            *map(markdown, self._remarks()),
        ]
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
            header = ["Verdict", "Row", "What", "Old", "New", "Tolerance"]
            parts.append(pipe_table(header, lines[:_MOST_LINES]))
        if len(lines) > _MOST_LINES:
            parts.append(f"{len(lines) - _MOST_LINES} more lines are not shown.")
        return "\n\n".join(parts) + "\n"


def _refuse_incomparable(old: Sequence[Record], new: Sequence[Record]) -> None:
    """One run may have further variants of a dataset, but not only others."""

    def apart(first: Record, second: Record) -> str:
        versions = [max(each.metrics_version, METRICS_VERSION) for each in (first, second)]
        return difference(first, second) or "the metrics' version" * (len(set(versions)) > 1)

    def kinds(run: Sequence[Record]) -> dict[str, list[Record]]:
        done = (record for record in run if record.steps)
        distinct = {(r.title, r.dataset.model_dump_json(), r.metrics_version): r for r in done}
        return grouped(distinct.values(), lambda record: record.dataset.name)

    before, after = kinds(old), kinds(new)
    for name in before.keys() & after.keys():
        gone = [was for was in before[name] if all(apart(was, now) for now in after[name])]
        come = [now for now in after[name] if all(apart(was, now) for was in before[name])]
        if gone and come:
            raise InputError(
                f"the runs cannot be compared: {name} differs in {apart(gone[0], come[0])}; "
                "run both the same way"
            )


def _seed_noise(old: Array, new: Array) -> Array:
    """How far chance may move the mean of (seeds, ...) values: the lesser of two bounds.

    Paired, it is the 95% margin of the seeds' changes, which sees a small steady fall. The other is
    from the old seeds alone, so that a fault which scatters the new ones cannot widen its own gate.
    """
    seeds = len(old)
    if seeds < 2:
        return np.zeros(old.shape[1:])
    paired = stdtrit(seeds - 1, 0.975) * np.std(new - old, axis=0, ddof=1) / math.sqrt(seeds)
    unpaired = _STANDARD_ERRORS * np.std(old, axis=0, ddof=1) * math.sqrt(2 / seeds)
    return np.asarray(np.minimum(paired, unpaired))


def _verdict(info: MetricInfo, old: float, new: float, tolerance: float) -> Verdict | None:
    gain = (new - old) * (1 if info.higher_is_better else -1)
    if info.higher_is_better is None or abs(gain) <= tolerance:
        return None
    if gain < 0:
        return "regression"
    is_large = gain > _LEAK_TOLERANCES * tolerance and (gain > _LEAK_GAIN or new > _PERFECT)
    return "possible leak" if info.flags_leaks and is_large else "improved"


def _settings(record: Record) -> str:
    return settings_text(record.changed)


def _model_names(record: Record) -> Hashable:
    return frozenset(str(model["name"]) for model in record.models.values())


_MATCH_KEYS: tuple[Callable[[Record], Hashable], ...] = (
    lambda record: record.row_hash or record.setup_hash,
    lambda record: (_settings(record), _model_names(record), record.protocol, record.precision),
    lambda record: (_settings(record), _model_names(record)),
    _settings,
    lambda record: None,
)
"""What two rows of one method and backbone may have in common, from the most to the least."""


def _matched(old: Sequence[Row], new: Sequence[Row]) -> dict[Row, Row]:
    """Each old row's counterpart: of its method and backbone, and as like it as there is."""
    matches: dict[Row, Row] = {}
    for match_key in _MATCH_KEYS:

        def key(row: Row, match_key: Callable[[Record], Hashable] = match_key) -> Hashable:
            return row.first.method, row.first.backbone, match_key(row.first)

        free = grouped((row for row in new if row not in matches.values()), key)
        for row in old:
            if row not in matches and free.get(key(row)):
                matches[row] = free[key(row)].pop(0)
    # A table's embeddings bear their encoder's name, which changes with them.
    for row in old:
        for other in new:
            is_free = row not in matches and other not in matches.values()
            if is_free and _is_encoded_anew(row.first, other.first):
                matches[row] = other
    return matches


def _is_encoded_anew(old: Record, new: Record) -> bool:
    is_alike = (old.method, old.changed) == (new.method, new.changed)
    has_models = bool(old.models or new.models)
    return is_alike and not has_models and old.dataset.data_hash != new.dataset.data_hash


def _read_as(name: str, successor: str, step: Step) -> Step:
    scores = {name: step.metrics[successor]} if successor in step.metrics else {}
    return step.model_copy(update={"metrics": scores})


@dataclass(frozen=True)
class _RowCheck:
    """Adds to `outcome` what differs between a row's old and new records, paired by seed."""

    outcome: Comparison
    row: str
    old: list[Record]
    new: list[Record]
    floor: float

    def _add(self, verdict: Verdict, what: str, *numbers: float) -> None:
        self.outcome.findings.append(Change(verdict, self.row, what, *numbers))

    def run(self) -> None:
        self._setup()
        budgets = sorted({step.budget for record in self.old for step in record.steps})
        for budget in budgets:
            pairs = [
                (before, next((step for step in new.steps if step.budget == budget), None))
                for old, new in zip(self.old, self.new, strict=True)
                for before in old.steps
                if before.budget == budget
            ]
            complete = [(before, after) for before, after in pairs if after]
            if len(complete) < len(pairs):
                self._add("missing", f"budget {budget} is absent")
                continue
            now = self.new[0].metric_info
            is_last = budget == budgets[-1]
            for name, info in self.old[0].metric_info.items():
                successor = _SUCCESSORS.get((name, info.version), "")
                is_retired = (
                    name not in now and name not in BUILT_IN_METRICS and not info.source_hash
                )
                if info.version == now.get(name, info).version and not is_retired:
                    self._metric(name, info, complete, is_last)
                elif successor in now:
                    pairs_as_old = [(old, _read_as(name, successor, new)) for old, new in complete]
                    self._metric(name, info, pairs_as_old, is_last)
                else:
                    self.outcome.redefined.add(name)
        self._time()

    def _setup(self) -> None:
        old, new = self.old[0], self.new[0]
        if old.dataset.data_hash != new.dataset.data_hash:
            self._add("other inputs", "the pixels or embeddings differ, and the labels do not")
        if old.backbone != new.backbone:
            self._add("other inputs", f"{old.backbone} became {new.backbone}")
        for role in sorted(old.models.keys() & new.models.keys()):
            was, now = old.models[role], new.models[role]
            if was["name"] != now["name"]:
                self._add("other model", f"{role}: {was['name']} became {now['name']}")
            elif was.get("revision") != now.get("revision"):
                self._add("other weights", f"{role}: {now['name']} has another revision")
            elif was.get("whole_picture") != now.get("whole_picture"):
                seen = "the whole picture" if now.get("whole_picture") else "its own crop"
                self._add("other model", f"{role}: {now['name']} now sees {seen}")
        if old.changed != new.changed:
            before, after = (_settings(record) or "the defaults" for record in (old, new))
            self._add("other settings", f"{before} became {after}")

    def _metric(
        self, name: str, info: MetricInfo, pairs: list[tuple[Step, Step]], is_last: bool
    ) -> None:
        scored = [pair for pair in pairs if pair[0].value(name) is not None]
        if not scored:
            return
        what = f"{name} at {pairs[0][0].budget}"
        old, new = np.array([[step.value(name) for step in pair] for pair in scored], dtype=float).T
        if np.isnan(new).any():
            self._add("new null", what, old.mean())
            return
        self.outcome.compared += 1
        tolerance = max(self.floor * max(1.0, abs(old.mean())), float(_seed_noise(old, new)))
        if verdict := _verdict(info, old.mean(), new.mean(), tolerance):
            self._add(verdict, what, old.mean(), new.mean(), tolerance)
        if info.gated_by_concept and is_last:
            self._concepts(name, scored)

    def _concepts(self, name: str, pairs: list[tuple[Step, Step]]) -> None:
        """One concept is noisier than the mean of all, so every seed must fall, and further."""
        listings = [[step.metrics[name].per_concept for step in pair] for pair in pairs]
        if not all(before and after for before, after in listings):
            self.outcome.lacks_concepts |= any(any(pair) for pair in listings)
            return
        old, new = np.array(listings, dtype=float).swapaxes(0, 1)
        self.outcome.concepts_compared += int(np.isfinite(old - new).all(axis=0).sum())
        least = _FLOORS_PER_CONCEPT * self.floor
        tolerance = np.maximum(least, _seed_noise(old, new))
        fall = (old - new).mean(axis=0)
        fallen = np.flatnonzero((fall > tolerance) & ((old - new).min(axis=0) > least))
        for index in sorted(fallen, key=lambda index: -fall[index]):
            concept = self.new[0].dataset.activations[index]
            numbers = old[:, index].mean(), new[:, index].mean(), tolerance[index]
            what = f"{name} of {concept} at {pairs[0][0].budget}"
            change = Change("regression", self.row, what, *numbers, is_of_concept=True)
            self.outcome.findings.append(change)
            named = self.outcome.culprits.setdefault(self.row, [])
            named += [concept] * (concept not in named)

    def _time(self) -> None:
        took, takes = (
            sum(step.fit_seconds or 0 for record in run for step in record.steps) / len(run)
            for run in (self.old, self.new)
        )
        if took and takes > max(took * _SLOWER_FACTOR, took + _SLOWER_SECONDS):
            self._add("slower", "fit seconds", took, takes)


def _compare_rows(outcome: Comparison, name: str, old: Row, new: Row, floor: float) -> None:
    finished = {record.seed: record for record in new.done}
    errors = {record.seed: f"failed: {record.error}" for record in new.records}
    for record in old.done:
        if record.seed not in finished:
            what = f"seed {record.seed} {errors.get(record.seed, 'is absent')}"
            outcome.findings.append(Change("missing", name, what))
    if paired := [record for record in old.done if record.seed in finished]:
        _RowCheck(outcome, name, paired, [finished[record.seed] for record in paired], floor).run()


def compare(
    old: Sequence[Record], new: Sequence[Record], floor: float = FLOOR, failures: Iterable[str] = ()
) -> Comparison:
    """`failures` are those of NEW's latest run that have no cell, and may have left old ones."""
    old, new = ([record for record in run if not record.is_outdated] for run in (old, new))
    _refuse_incomparable(old, new)
    outcome = Comparison([Change("missing", "the latest run", failure) for failure in failures])
    before, after = (grouped(run, lambda record: record.title) for run in (old, new))
    for title in sorted(before.keys() | after.keys()):
        old_rows = [row for row in make_rows(before.get(title, [])) if row.done]
        new_rows = make_rows(after.get(title, []))
        matches = _matched(old_rows, new_rows)
        for row in old_rows:
            name = f"{title}, {row.name}"
            if row in matches:
                _compare_rows(outcome, name, row, matches[row], floor)
            else:
                outcome.findings.append(Change("missing", name, "the row is absent"))
        added = [row for row in new_rows if row not in matches.values()]
        outcome.findings += [Change("new", f"{title}, {row.name}", "not in OLD") for row in added]
    return outcome
