"""Which records can be compared: those with the same ids, split and labels."""

from collections.abc import Hashable, Sequence

from benchmark._results import Record


def _sizes(record: Record) -> str:
    return " / ".join(f"{record.dataset.sizes[split]:,}" for split in ("train", "val", "test"))


def difference(first: Record, second: Record) -> str:
    """What keeps two records apart, or nothing. Other pixels or embeddings alone do not."""
    one, other = first.dataset, second.dataset
    if first.title != second.title:
        return f"the variant or protocol ({first.title} against {second.title})"
    if one.sizes != other.sizes:
        return f"the split ({_sizes(first)} images against {_sizes(second)})"
    if one.split_hash != other.split_hash:
        return "the images' ids, or their order or split"
    if one.data_hash != other.data_hash and not (one.labels_hash and other.labels_hash):
        return "the data (a record of format 1 or 2 cannot tell whether in more than its pixels)"
    if one.data_hash != other.data_hash and one.labels_hash != other.labels_hash:
        return "the labels, or the names of the classes or concepts"
    if one.scoring_hash and other.scoring_hash and one.scoring_hash != other.scoring_hash:
        return "the subgroups, masks, parts or positive class"
    return "the depth of DCI's trees" if one.dci_depth != other.dci_depth else ""


def comparable_groups(records: Sequence[Record]) -> list[list[Record]]:
    """Each record joins the first group that it does not differ from."""

    def key(record: Record) -> Hashable:
        data = record.dataset
        return record.title, data.data_hash, data.split_hash, data.scoring_hash, data.dci_depth

    def precedence(record: Record) -> tuple[bool, bool, str]:
        # A founder that lacks a hash would take in records that differ from each other in it.
        return not record.dataset.labels_hash, not record.dataset.scoring_hash, str(key(record))

    groups: list[list[Record]] = []
    group_of: dict[Hashable, list[Record]] = {}
    for record in sorted(records, key=precedence):
        if key(record) not in group_of:
            alike = (g for g in groups if any(not difference(each, record) for each in _kinds(g)))
            group_of[key(record)] = next(alike, [])
            groups += [] if group_of[key(record)] else [group_of[key(record)]]
        group_of[key(record)].append(record)
    return groups


def _kinds(group: Sequence[Record]) -> list[Record]:
    """A record for each set of inputs, through which one of format 1 or 2 can join."""
    founder = group[0].dataset
    alike = (each for each in group if each.dataset.scoring_hash == founder.scoring_hash)
    return list({each.dataset.data_hash: each for each in alike}.values())
