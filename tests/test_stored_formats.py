"""Every format version's results must open whole for ever. Never regenerate these files."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import OTHERS, ROOT, results


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def stored(request):
    return shutil.copytree(request.param, Path("stored"))


def test_records_predictions_and_snapshots(cli, stored):
    assert (
        cli("report", stored / "run", "--metric", OTHERS, "--out", "again", "--no-figures")[0] == 0
    )
    expected = results(stored / "run")
    pd.testing.assert_frame_equal(results("again")[expected.columns], expected)
    assert results("again").concept_accuracy.notna().all()
    assert cli("compare", stored / "snapshot.json", stored / "run")[0] == 0


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_store_gives_its_runs_table(cli, version):
    for source in ("run", "store.json.gz"):
        code, printed = cli(
            "report", ROOT / "tests/stored" / version / source, "--export", f"{source}.md"
        )
        assert code == 0, printed
    assert "lp-budget" in Path("run.md").read_text("utf-8")
    assert Path("run.md").read_bytes() == Path("store.json.gz.md").read_bytes()
