"""A model in words: what `fit` prints, and the model card."""

from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from benchmark._common import markdown
from benchmark._model.estimate import Interval
from benchmark._model.model_files import Card
from benchmark.datasets import Schema, counted

_MOST_CLASSES_CROSSED = 8


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return tabulate(rows, header, tablefmt="github", disable_numparse=True)


def _figure(interval: Interval | None) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*interval) if interval else ""


def task_paragraphs(card: Card, escaped: Callable[[str], str] = str) -> Iterator[str]:
    if (estimate := card.estimate) is None:
        yield f"The task was not measured: {card.why_no_estimate}."
        return
    cases = sum(map(sum, estimate.confusion))
    yield (
        f"The task, on {counted(cases, 'case')} in {estimate.folds} folds, each predicted by a fit "
        "to the others. Brackets hold 95% intervals."
    )
    if card.sensitivity:
        yield (
            f"The operating point aims at finding {card.sensitivity:.1%} of the class "
            f"{escaped(card.positive or '')}. Below, each fold's threshold is set on the others."
        ).replace(".0%", "%")
    elif card.positive:
        yield f"The positive class is {escaped(card.positive)}."
    yield _table(["Score", "Value"], [[name, _figure(x)] for name, x in estimate.scores.items()])
    classes = list(map(escaped, card.classes))
    crossed = len(classes) * (len(classes) <= _MOST_CLASSES_CROSSED)
    rows = [
        [name, str(sum(counts)), _figure(recall), *map(str, counts[:crossed])]
        for name, counts, recall in zip(classes, estimate.confusion, estimate.recalls, strict=True)
    ]
    yield _table(["Class", "Cases", "Found", *(f"Called {n}" for n in classes[:crossed])], rows)


def training_sentence(card: Card) -> str:
    sizes = card.sizes
    if not sizes:
        return f"It learnt from {card.concept_labels:,} concept labels."
    labels = f"{card.concept_labels:,} concept labels"
    tuned = f", and was tuned on {sizes['val']:,} further cases" * bool(sizes["val"])
    left_out = f" The {sizes['test']:,} of your test split are left out." * bool(sizes["test"])
    return f"It learnt from {counted(sizes['train'], 'case')} and {labels}{tuned}.{left_out}"


def model_card(card: Card) -> str:
    models = (markdown(each.name) for each in (card.backbone, card.image_text) if each)
    reads = " and ".join(models) or "embeddings that are made elsewhere"
    classes = ", ".join(map(markdown, card.classes))
    parts = [
        "# Model card",
        f"A concept bottleneck model: {markdown(card.method)}, on {reads}. It predicts "
        f"{counted(len(card.concepts), 'concept')}, and from them one of: {classes}. "
        + training_sentence(card),
        "## The task",
        *task_paragraphs(card, markdown),
    ]
    if card.estimate:
        names = map(markdown, Schema(card.concepts).activation_names)
        aucs = ("too few labels" if x is None else f"{x:.2f}" for x in card.estimate.concept_aucs)
        parts += [
            "## The concepts",
            "On the labelled cases of the same folds. Those that a rule chose may be hard ones.",
            _table(["Concept", "AUC"], list(zip(names, aucs, strict=True))),
        ]
    parts += [
        "## Limits",
        "- The figures hold for cases like the training ones. Nothing was measured on another "
        "site, device or population.\n"
        "- They are those of fits to part of the cases. The saved model itself has no such test.\n"
        "- `unfamiliar` flags some inputs that are unlike the training ones, and misses many.",
    ]
    return "\n\n".join(parts) + "\n"
