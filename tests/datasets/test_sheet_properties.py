"""Seeded properties of the table reader."""

import csv
import io
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmark._common import spreadsheet
from benchmark.datasets import InputError, load_table, read_sheet

seeded = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
cells = st.text('ab é€ß,;|\t"=-@01.', max_size=6).map(str.strip)
tables = st.lists(st.tuples(cells, cells), min_size=1, max_size=8).map(
    lambda rows: [[f"i{n}", *row] for n, row in enumerate(rows)]
)
HEADER = ["image", "label", "colour"]
SOUND = "image,label,colour\n" + "".join(
    f"i{n},{'ab'[n % 2]},{('red', 'blue', '')[n % 3]}\n" for n in range(12)
)


def rows_of(content):
    Path("table.csv").write_bytes(content)
    sheet = read_sheet(Path("table.csv"), ["image", "label"])
    return [list(row) for row in zip(*map(sheet.column, HEADER), strict=True)], sheet.lines


def dataset_of(content, rows=range(12)):
    Path("labels.csv").write_bytes(content)
    np.save("embeddings.npy", np.eye(12)[list(rows)])
    return load_table(Path(), Path("cache"))


@seeded
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(0, 3),
    st.booleans(),
)
def test_every_way_of_saving_gives_the_cells_and_their_lines(
    table, separator, encoding, ending, quoting, titles, spaced
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([["My pets"]] * titles + [HEADER])
    for row in table:
        writer.writerows([row] + [["", "", ""]] * spaced)
    lines = [titles + 2 + n * (1 + spaced) for n in range(len(table))]
    assert rows_of(text.getvalue().encode(encoding)) == (table, lines)


@seeded
@given(tables)
def test_our_own_csv_reads_back_as_written(table):
    assert rows_of(spreadsheet([HEADER, *table]).encode())[0] == table


@seeded
@given(st.lists(st.integers(len("image,label,colour\n"), len(SOUND)), min_size=1, max_size=3))
def test_stray_quotes_never_lose_a_row_silently(places):
    text = SOUND
    for place in sorted(places, reverse=True):
        text = f'{text[:place]}"{text[place:]}'
    try:
        rows, _ = rows_of(text.encode())
    except InputError as error:
        assert "line" in str(error)
    else:
        assert len(rows) == 12


@seeded
@given(st.integers(0, len(SOUND)), st.integers(0, 20), st.binary(max_size=6))
def test_damage_gives_a_dataset_or_a_message(start, length, garbage):
    content = SOUND.encode()
    try:
        dataset = dataset_of(content[:start] + garbage + content[start + length :])
    except InputError as error:
        assert "labels.csv" in str(error)
    else:
        assert len(dataset) == 12 or "left out" in " ".join(dataset.notes)


@settings(seeded, max_examples=15)
@given(st.permutations(range(12)))
def test_row_order_changes_nothing_about_an_image(order):
    header, *lines = SOUND.splitlines(keepends=True)
    plain = dataset_of(SOUND.encode())
    moved = dataset_of("".join([header, *(lines[row] for row in order)]).encode(), order)
    assert (moved.schema, moved.classes) == (plain.schema, plain.classes)
    for name in ("labels", "concepts", "split"):
        assert (getattr(moved, name) == getattr(plain, name)[order]).all()
