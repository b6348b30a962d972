"""The cache of rows: interruption, damage, shards, and arrays too large for memory."""

import os
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import OTHERS, write_table
from tiny_models import MINI

from benchmark._backbones import Runtime
from benchmark._inputs import Features, Models, cache, locate_model, split_inputs, tables
from benchmark.datasets import InputError, load_table
from benchmark.methods import Need

KEYS, ROWS = list("abcd"), np.arange(4_000.0).reshape(4, -1)
EMBEDDINGS = frozenset({Need.IMAGE_EMBEDDINGS})


def fetch(keys=KEYS):
    rows = ROWS[[KEYS.index(key) for key in keys]]
    found, computed = cache.RowCache(Path("cache/kind/rows")).fetch(keys, lambda at: [rows[at]], "")
    assert (found == rows).all()
    return computed


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_an_interrupted_encoding_keeps_its_rows():
    def interrupted(positions):
        yield ROWS[positions[:3]]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.RowCache(Path("cache/kind/rows")).fetch(KEYS, interrupted, "")
    assert [fetch(), fetch(list("dada"))] == [1, 0]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: path.write_bytes(b"")])
def test_a_damaged_shard_is_computed_again(damage):
    fetch(KEYS[:3])
    (shard,) = Path("cache").rglob("*.npz")
    fetch()
    damage(shard)
    assert fetch() == 3


def test_a_sound_shard_outlives_a_lack_of_memory(monkeypatch):
    def read(*_, **__):
        raise MemoryError

    fetch()
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(np.lib.npyio.NpzFile, "__getitem__", read)
        fetch()
    assert fetch() == 0


def test_nan_is_never_stored():
    with pytest.raises(InputError, match="the model gave NaN"):
        cache.RowCache(Path("cache/kind/rows")).fetch(KEYS, lambda at: [ROWS * np.nan], "")
    assert fetch() == 4


def test_a_large_result_is_mapped_private_and_checked(monkeypatch):
    monkeypatch.setattr(tables, "MAPPED_FROM_BYTES", 0)
    fetch()
    mapped = cache.RowCache(Path("cache/kind/rows")).read(KEYS)
    assert isinstance(mapped.base, np.memmap)
    mapped[:] = 0
    del mapped
    assert fetch() == 0
    flip_a_bit(next(Path("cache").rglob("table-*.npy")))
    assert fetch() == 0


def test_tables_in_use_stay_whatever_their_size(monkeypatch):
    def table(name):
        blocks = [(np.arange(9), np.ones((9, 4)))]
        tables.assemble(Path("cache/kind/rows"), name, 9, np.ones(4), lambda: blocks)
        return {path.name.split("-")[1]: path for path in Path("cache").rglob("table-*.npy")}

    monkeypatch.setattr(tables, "MAPPED_FROM_BYTES", 0)
    monkeypatch.setattr(tables, "_KEPT_BYTES", 1)
    table("train")
    both = table("val")
    for path in both.values():
        os.utime(path, (0, 0))
    table("train")
    assert (both.keys(), table("test").keys()) == ({"train", "val"}, {"train", "test"})


def test_a_table_that_is_evicted_while_it_is_opened_is_written_again(monkeypatch):
    monkeypatch.setattr(tables, "MAPPED_FROM_BYTES", 1)
    fetch()
    mapped = tables._mapped

    def evicted_once(path):
        monkeypatch.setattr(tables, "_mapped", mapped)
        path.unlink()
        return mapped(path)

    monkeypatch.setattr(tables, "_mapped", evicted_once)
    assert fetch() == 0
    assert tables._mapped is mapped


def test_shards_make_up_the_whole(tiny, monkeypatch):
    models = Models({"backbone": locate_model(tiny("dinov3"))}, Runtime(), Path("shards"))
    whole = replace(models, cache=Path("whole")).features("backbone")
    tokens, embeddings = whole.tokens(MINI.images), whole.of_images(MINI.images)[0]
    counts = [models.prepare(MINI, Need.PATCH_TOKENS, shard, 3) for shard in range(3)]
    assert counts == [(4, 4), (3, 3), (3, 3)]
    monkeypatch.setattr(Features, "_encoder", None)  # All the rest must come from the cache.
    data, _ = split_inputs(MINI, EMBEDDINGS | {Need.PATCH_TOKENS}, models, 0)
    train = MINI.rows("train")
    assert data.train.embeddings == pytest.approx(embeddings[train], abs=1e-4)
    assert data.train.patch_tokens == pytest.approx(tokens[train], abs=1e-2)


def test_an_encoder_without_tokens_is_asked_once():
    features = Features(locate_model(str(OTHERS)), Runtime(), Path("cache"))
    assert features.encode(MINI.images, tokens=True) == 10
    again = replace(features)
    assert again.tokens(MINI.images) is None
    assert again.of_images(MINI.images)[1] == 0
    assert "_encoder" not in vars(again)


def test_mapped_embeddings_are_split_without_a_copy_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAPPED_FROM_BYTES", 2**20)
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 2**18)
    folder = write_table(tmp_path / "toy", rows=4_000)
    values = np.random.default_rng(0).standard_normal((4_000, 1_024), np.float32)
    np.save(folder / "embeddings.npy", values)
    dataset, models = load_table(folder, Path("cache")), Models({}, Runtime(), Path("cache"))
    assert dataset.data_hash
    tracemalloc.start()
    data, test = split_inputs(dataset, EMBEDDINGS, models, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4
    for split, inputs in {"train": data.train, "val": data.val, "test": test}.items():
        assert (inputs.embeddings == values[dataset.rows(split)]).all()
