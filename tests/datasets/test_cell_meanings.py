"""What cells mean: read rightly, or refused with the line that settles it."""

import numpy as np
import pandas as pd
import pytest
from tables import FOLDER, cells, load_columns, read, refusal, settling_lines, write_columns

from benchmark.datasets import UNKNOWN, Concept, InputError, read_concepts, value_index


@pytest.mark.parametrize(
    ("column", "toml", "expected"),
    [
        ("yes no -1", None, ["yes", "no", None]),
        ("TRUE FALSE -1.0", None, ["yes", "no", None]),
        ("1 0 -1", 'concepts.c.values = ["no", "yes"]', ["yes", "no", None]),
        ("1 0 -1", 'missing = ["-1"]', ["yes", "no", None]),
        ("1 0 -999", None, ["yes", "no", None]),
        ("- + ++ +++", None, ["-", "+", "++", "+++"]),
        ("\N{EN DASH} 1+ 2+", None, ["\N{EN DASH}", "1+", "2+"]),
        ("red - blue", None, ["red", None, "blue"]),
        ("N F T", None, ["N", "F", "T"]),
        ("N T", None, ["N", "T"]),
        ("T F", None, ["yes", "no"]),
        ("no mild severe", None, ["no", "mild", "severe"]),
        (
            "39 40 61,5 NA",
            "recode.c.thresholds = [60, 40]",
            ["under 40", "40 to under 60", "60 or more", None],
        ),
        ("1 9 -999", "recode.c.thresholds = 5", ["under 5", "5 or more", None]),
        ("a b c", 'recode.C.merge = {yes = ["A", "b"], no = "c"}', ["yes", "yes", "no"]),
    ],
)
def test_cells_that_are_clear(column, toml, expected):
    pets = load_columns(toml, c=column.split() * 6)
    assert cells(pets, "c") == expected * 6


def test_minus_one_is_no_in_a_table_without_zeros():
    pets = load_columns(striped=[1, -1] * 6, spotted=[-1] * 12)
    assert cells(pets, "striped") == ["yes", "no"] * 6
    assert cells(pets, "spotted") == ["no"] * 12


@pytest.mark.parametrize(
    ("column", "first", "other"),
    [
        ([1, 0, -1], ["yes", "no", None], ["1", "0", "-1"]),
        ([1, -1], ["yes", "no"], ["yes", None]),
        (["a", "b", "__undefined__"], ["a", "b", None], ["a", "b", "__undefined__"]),
        (["yes", "no", "Unknown"], ["yes", "no", None], ["yes", "no", "Unknown"]),
        (["yes", "no", "maybe"], ["yes", "no", None], ["yes", "no", "maybe"]),
        ([0, 1, 9], ["no", "yes", None], ["0", "1", "9"]),
        ([1, 2, 3, 99], ["1", "2", "3", None], ["1", "2", "3", "99"]),
        (["EU", "AS", "NA"], ["EU", "AS", None], ["EU", "AS", "NA"]),
        ([1, ""], ["yes", "no"], ["yes", None]),
    ],
)
def test_each_line_of_a_refusal_gives_its_reading(column, first, other):
    write_columns(c=column * 6)
    for line, expected in zip(settling_lines(refusal()), (first, other), strict=True):
        assert cells(read(line), "c") == expected * 6


def test_a_column_of_ticks():
    write_columns(c=["x", ""] * 6)
    assert cells(read(settling_lines(refusal())[0]), "c") == ["yes", "no"] * 6


def test_blanks_in_rows_that_nobody_has_seen_are_unknown():
    pets = load_columns(striped=[0, 1, ""] * 6, c=[1, 1, ""] * 6)
    assert cells(pets, "c") == ["yes", "yes", None] * 6


@pytest.mark.parametrize(
    "column",
    [
        ["a", "a b", "b", "NA"],
        ["a", "b|a", "b", "NA"],
        ["a", "a&b", "b", "NA"],
        ["a", "a, b", "b", "NA"],
        ["['a']", "['a', 'b']", "['b']", "NA"],
        ["a", '{"choices": ["b", "a"]}', "b", "NA"],
    ],
)
def test_tags(column):
    write_columns(c=column * 6)
    as_tags, as_values = settling_lines(refusal())
    pets = read(as_tags)
    assert cells(pets, "c::a") == ["yes", "yes", "no", None] * 6
    assert cells(pets, "c::b") == ["no", "yes", "yes", None] * 6
    assert cells(read(as_values), "c") == [*column[:3], None] * 6


def test_values_of_several_words_are_no_tags():
    column = ["light blue", "blue", "purple blue", "wet/dry"]
    assert cells(load_columns(c=column * 6), "c") == column * 6


def test_rows_and_classes_are_left_out_or_merged():
    toml = """
        recode.label.leave_out = "bird"
        recode.label.merge = { pet = ["cat", "dog"] }
    """
    pets = load_columns(toml, label=["cat", "dog", "bird", "fox"] * 5)
    assert pets.classes == ("fox", "pet")
    assert pets.ids[:4] == ("i0", "i1", "i3", "i4")
    assert pets.embeddings[:4].argmax(axis=1).tolist() == [0, 1, 3, 4]
    assert "rows left out by their 'label': 5" in pets.notes


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('recode.label.leave_out = "dogg"', "did you mean 'dog'"),
        ("recode.label.thresholds = 1", "'cat' on line 2 is no plain number"),
        ('recode.lable.missing = "x"', "no column 'lable'"),
        ('recode.label.merge = {a = "cat", b = "Cat"}', "merged into two values"),
        ('recode.label.leave_out = ["cat", "dog"]', "leaves no row"),
        ('encoding = "klingon"', "unknown encoding"),
    ],
)
def test_a_recoding_that_cannot_be_meant(toml, message):
    with pytest.raises(InputError, match=message):
        load_columns(toml, c=[0, 1] * 6)


def test_a_line_goes_under_the_header_that_the_file_has():
    write_columns(c=["a", "b", "unknown"] * 4)
    (FOLDER / "dataset.toml").write_text("[recode.C]\nmerge = {b = 'bb'}\n")
    assert 'values = ["a", "b", "unknown"]  # under [recode.C]' in refusal()


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("gbk", "羊 岩 草"), ("cp1251", "кошка собака ёж"), ("cp932", "猫 犬 鳥")],
)
def test_another_code_page_is_asked_for(encoding, names):
    write_columns(encoding, label=names.split() * 4)
    assert "encoding = " in refusal()
    pets = read(f'encoding = "{encoding}"')
    assert [pets.classes[label] for label in pets.labels] == names.split() * 4


def test_names_in_a_guessed_code_page_are_shown():
    write_columns("cp1250", label=["łoś", "kot"] * 4)
    assert "'³oœ'; if that is garbled, set encoding" in read().notes[0]


@pytest.mark.parametrize("cell", ["-1", "-1.0", "-999", "", "NA", "-"])
def test_no_concept_reads_a_placeholder_as_a_value(cell):
    assert value_index(Concept.binary("c"), cell) == UNKNOWN
    assert value_index(Concept.categorical("c", ("a", "b")), cell) == UNKNOWN
    assert value_index(Concept.categorical("c", ("a", cell)), cell) == 1


def test_the_estimator_reads_cells_as_a_table_does():
    columns = {"a": "yes no -1", "b": "- + ++", "c": "N F T", "d": "1 2 -1"}
    table = {name: column.split() * 4 for name, column in columns.items()}
    pets = load_columns(**table, striped=None)
    schema, values = read_concepts(pd.DataFrame(table), 12)
    assert schema == pets.schema
    assert np.array_equal(values, pets.concepts)
