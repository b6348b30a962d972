"""A benchmark for concept bottleneck models. Importing it loads nothing heavy."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark._api import fit, load_model, run
    from benchmark._estimator import ConceptClassifier

__all__ = ["ConceptClassifier", "fit", "load_model", "run"]
__version__ = "0.1.0"


def _adopt_checkout(root: Path) -> None:
    """Find the sibling folders as subpackages, and keep them from shadowing other libraries."""
    project = root / "pyproject.toml"
    if not project.is_file() or b'name = "cbm-benchmark"' not in project.read_bytes():
        return
    __path__.append(str(root))
    others = [entry for entry in sys.path if Path(entry).resolve() != root]
    if len(others) < len(sys.path):
        sys.path[:] = [*others, str(root)]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "benchmark._estimator" if name == "ConceptClassifier" else "benchmark._api"
    return getattr(importlib.import_module(home), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_adopt_checkout(Path(__file__).resolve().parent.parent)
