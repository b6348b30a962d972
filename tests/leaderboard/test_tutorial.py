"""docs/tutorial.md, block by block."""

import re
import runpy
import shlex
from pathlib import Path

from made_up import table_csv, tool
from support import ROOT


def test_the_tutorial_ends_in_a_compiled_paper(cli):
    text = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language != "sh":
            Path(block.split()[1]).write_text(block, "utf-8")
            continue
        for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
            if program == "cbm-benchmark":
                code, printed = cli(*arguments)
                assert code == 0, printed
            elif program == "python":
                runpy.run_path(*arguments)
            else:
                log = tool(program, *arguments).replace("\n", "")  # TeX wraps within words.
    assert "curve.pdf" in log
    assert "undefined" not in log
    assert "Overfull" not in log
    table, scores = Path("table.tex").read_text("utf-8"), table_csv("results").f1_concept
    assert scores["prototypes"] > scores["prototypes (standardise=false)"]
    assert "chosen on validation brier" in table
    assert "Linear probe" in table
    ablated = next(line for line in table.splitlines() if line.startswith("Ours, unscaled"))
    assert f"{scores['prototypes (standardise=false)']:.3f}" in ablated
