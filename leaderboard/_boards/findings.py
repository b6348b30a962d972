"""What a board shows, and what a reader must know of its dataset, in plain sentences."""

from collections.abc import Collection, Iterator

from benchmark.leaderboard._boards.boards import Board, grouped
from benchmark.leaderboard._boards.columns import Column
from benchmark.leaderboard._boards.naming import NEW, OTHER_INPUTS
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._boards.statistics import Verdict
from benchmark.leaderboard._boards.wording import figure, listed
from benchmark.methods import Role
from benchmark.metrics import NO_WITHIN_CLASS_VARIATION

_QUALITIES = {
    "within_class_auc": "within-class AUC",
    "exception_accuracy": "accuracy on exceptions",
    "worst_group_accuracy": "worst-group accuracy",
    "worst_group_concept": "worst group of the shifted concept",
    "pointing": "pointing",
}
FOUND = ("f1_concept", *_QUALITIES)
"""The metrics whose leaders `findings` names."""
_MARKS = {
    NEW: f"Rows without the mark “{NEW}” are the published ones.",
    OTHER_INPUTS: (
        f"A row with “{OTHER_INPUTS}” has the same ids, split and labels, and other pixels or "
        "embeddings."
    ),
}
_CLASS_DECIDES = (
    "No concept varies within a class, so this dataset can't tell concept recognition from class "
    "recognition."
)


def class_decides_concepts(board: Board) -> bool:
    """Whether within-class AUC is undefined on every activation, where plain AUC is not."""
    steps = (record.steps[-1] for row in board.rows for record in row.done)
    scores = (s.metrics.get("within_class_auc") for s in steps if s.value("roc_auc_concept"))
    return any(score and score.reason == NO_WITHIN_CLASS_VARIATION for score in scores)


def _mixed_libraries(row: Row) -> str:
    """A run reuses cells whatever the libraries' versions, and those can move a result."""
    versions = grouped({pair for r in row.done for pair in r.environment.items()}, lambda p: p[0])
    mixed = [
        f"{name} {' and '.join(sorted(version for _, version in pairs))}"
        for name, pairs in sorted(versions.items())
        if len(pairs) > 1 and name not in ("cpu", "device")
    ]
    return f"The seeds of {row.name.method} ran on {', '.join(mixed)}." if mixed else ""


def dataset_notes(board: Board, metrics: Collection[str]) -> list[str]:
    """Those that bear on a table of `metrics`."""
    dataset = board.first.dataset
    notes = [
        "{train:,} training, {val:,} validation and {test:,} test images.".format(**dataset.sizes)
    ]
    notes += filter(None, [dataset.note, *map(_mixed_libraries, board.rows)])
    marks = {mark for row in board.rows for mark in row.name.marks}
    notes += [text for mark, text in _MARKS.items() if mark in marks]
    records = [record for row in board.rows for record in row.records]
    notes += dict.fromkeys(note for record in records for note in record.notes)
    if class_decides_concepts(board):
        notes.append(_CLASS_DECIDES)
    ends = [record.steps[-1] for record in records if record.steps]
    for metric, cause in (
        ("f1_concept", "are constant or unknown in the test split, and left out of F1, AUC and AP"),
        (
            "within_class_auc",
            "vary too little within classes, and are left out of within-class AUC",
        ),
    ):
        scores = [step.metrics[metric] for step in ends if step.value(metric) is not None]
        left_out = max((score.left_out for score in scores), default=0)
        if left_out and metric in metrics:
            notes.append(f"{left_out} of {len(dataset.activations)} activations {cause}.")
    if dataset.positive and {"sensitivity", "specificity"} & set(metrics):
        notes.append(f"The positive class is {dataset.positive}.")
    if "within_class_auc" in metrics:
        within = board.column("within_class_auc", board.main_budget)
        if lookup := _control(within, Role.CLASS_ONLY):
            floor = _value(lookup, within)
            notes.append(f"The floor of within-class AUC is {lookup.name.base}'s {floor}.")
    ceiling = next((step.dci_ceiling for step in ends if step.dci_ceiling), None)
    if ceiling and "disentanglement" in metrics:
        depth = dataset.dci_depth
        notes.append(f"The true concepts have DIS {ceiling:.3f} at depth {depth}: its ceiling.")
    return notes


def _name(row: Row, column: Column) -> str:
    """With its models only where the method alone would be ambiguous."""
    is_ambiguous = column.rows_by_method[row.name.method] > 1
    return row.name.method + f" on {row.name.models}" * is_ambiguous


def _value(row: Row, column: Column) -> str:
    return figure(column.samples[row].mean)


def _control(column: Column, role: Role) -> Row | None:
    """The control's best row."""
    rows = [row for row, sample in column.samples.items() if row.role == role and sample.values]
    return max(rows, key=lambda row: column.samples[row].mean, default=None)


def leader(column: Column, quality: str) -> Iterator[str]:
    if not column.ranking:
        return
    best, *others = column.ranking
    if not others:
        yield f"{_name(best, column)} has {quality} {_value(best, column)}; no other row is ranked."
        return
    behind = grouped(others, column.verdicts.get)
    parts = [f"{_name(best, column)} has the best {quality}, {_value(best, column)}."]
    if tied := behind.get(Verdict.TIED):
        names = listed([_name(row, column) for row in tied])
        parts.append(f"It is not significantly ahead of {names}.")
    if unclear := behind.get(Verdict.TOO_FEW):
        names = listed([_name(row, column) for row in unclear])
        parts.append(f"There are too few seeds or test images to tell it from {names}.")
    if not tied and not unclear:
        parts.append("It is significantly ahead of every other ranked row.")
    yield " ".join(parts)


def _against_lookup(column: Column) -> Iterator[str]:
    lookup = _control(column, Role.CLASS_ONLY)
    rivals = [row for row in column.ranking if not row.is_control]
    if lookup is None or lookup not in column.ranking or not rivals:
        return
    found = {row: column.difference(row, lookup) for row in rivals}
    ahead = {row: each.verdict for row, each in found.items() if each and each.mean > 0}
    wins = list(ahead.values()).count(Verdict.DIFFERENT)
    outcome = f"{wins or 'none'} of the {len(rivals)} methods beat it significantly"
    if unclear := [_name(row, column) for row in ahead if ahead[row] == Verdict.TOO_FEW]:
        outcome += f", and there are too few seeds or test images to tell for {listed(unclear)}"
    yield (
        f"{lookup.name.base}, which only recognises the class, has concept F1 "
        f"{_value(lookup, column)}: {outcome}."
    )


def _price_of_bottleneck(column: Column) -> Iterator[str]:
    black_box = _control(column, Role.BLACK_BOX)
    bottlenecks = [r for r in column.ranking if not r.first.bypasses_concepts and not r.is_control]
    if black_box and bottlenecks:
        best = bottlenecks[0]
        yield (
            f"Task F1 is {_value(black_box, column)} without a bottleneck, and at best "
            f"{_value(best, column)} through one ({_name(best, column)})."
        )


def findings(board: Board, budget: int) -> list[str]:
    concepts = board.column("f1_concept", budget)
    sentences = [*leader(concepts, "concept F1"), *_against_lookup(concepts)]
    if any(row.is_active for row in concepts.ranking) and board.models_contest.rows:
        among_models = leader(board.models_contest.column("f1_concept", budget), "concept F1")
        sentences[1:1] = [f"Under random annotation, {sentence}" for sentence in among_models]
    if class_decides_concepts(board):
        sentences.append(_CLASS_DECIDES)
    for metric in filter(board.metrics.__contains__, _QUALITIES):
        sentences += leader(board.column(metric, budget), _QUALITIES[metric])
    if person := _control(concepts, Role.PERSON):
        sentences.append(f"A second annotator has concept F1 {_value(person, concepts)}.")
    return [*sentences, *_price_of_bottleneck(board.column("f1_task", budget))]
