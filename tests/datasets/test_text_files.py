"""Bytes to text, and the scratch files of atomic writes."""

import os
from pathlib import Path

import psutil
import pytest

from benchmark._common import InputError, atomic_path, exclusive, read_text, read_toml, write_text

WESTERN = ["plain", "é", "größe", "“x”", "€5", "±1", "5°C", "µm", "ação", "Ærø", "\xa0", "ÉTÉ"]
FORMS = ["{}", "a,{}\n", "colour: {}, blue\nstriped\n", "a;b;1\n" * 500 + "z;{};0\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_files_in_every_usual_encoding(encoding):
    words = WESTERN + ([] if encoding == "cp1252" else ["猫", "кошка", "😀", "łódź"])
    for text in (form.format(word) for form in FORMS for word in words):
        Path("file").write_text(text, encoding, newline="\r\n")
        assert read_text(Path("file")) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_last(encoding):
    Path("file").write_text("a,b\n" * 100_000 + "café\n", encoding)
    assert read_text(Path("file")).endswith("café\n")


def test_a_toml_error_shows_what_cannot_be_seen():
    Path("a.toml").write_text('a = 1\nb =\xa0"x"\n', "utf-8")
    with pytest.raises(InputError, match=r"a\.toml.*line 2.*b =\\xa0"):
        read_toml(Path("a.toml"))


@pytest.fixture
def left_by_a_kill(tmp_path):
    """A scratch file with the name that a writer on this machine gave it, before it died."""
    with atomic_path(tmp_path / "first" / "x.npz") as scratch:
        scratch.touch()
    dead = max(psutil.pids()) + 10_000
    path = tmp_path / "out/cells" / scratch.name.replace(f"-{os.getpid()}-", f"-{dead}-")
    path.parent.mkdir(parents=True)
    path.touch()
    return path


def test_locking_a_folder_removes_only_abandoned_scratch_files(left_by_a_kill, tmp_path):
    users = tmp_path / "out/.notes.partial.txt"
    users.touch()
    os.utime(users, (0, 0))
    with atomic_path(tmp_path / "out/live.txt") as live:
        live.touch()
        with exclusive(tmp_path / "out"):
            assert live.exists()
            assert users.exists()
            assert not left_by_a_kill.exists()


def test_writing_removes_abandoned_scratch_files_beside_it(left_by_a_kill):
    elsewhere = left_by_a_kill.with_name(f".00000000-1-{'a' * 32}.partial.npz")
    old = left_by_a_kill.with_name(f".{'a' * 32}.partial.npz")
    elsewhere.touch()
    old.touch()
    os.utime(old, (0, 0))
    write_text(old.with_name("new.txt"), "")
    assert sorted(path.name for path in old.parent.iterdir()) == [elsewhere.name, "new.txt"]
