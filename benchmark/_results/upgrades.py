"""Records of formats 1 and 2, as format 3. Nothing downstream knows of the earlier ones."""

from typing import Any

from benchmark._results.records import BUILT_IN_METRICS, FORMAT_VERSION
from benchmark.methods import Role

_ROLES = {
    "prior": Role.FLOOR,
    "class-lookup": Role.CLASS_ONLY,
    "black-box": Role.BLACK_BOX,
    "true-concepts": Role.CEILING,
}
_RULES = {"vh-cbm-active": "uncertainty", "vh-cbm-plus": "coverage"}


def _from_1(record: dict[str, Any]) -> None:
    method, _, rule = record["method"].partition("/")
    if record["supervision"] == "budget" and not record.get("self_reported"):
        record["acquisition"] = record.get("acquisition") or rule or _RULES.get(method, "random")
    for step in record.get("steps", []):
        step["cost"] = step.get("labels")
    for name, info in record.get("metric_info", {}).items():
        # It kept no corrected predictions.
        info["is_final"] = name in ("intervention_random", "intervention_uncertain")


def _from_2(record: dict[str, Any]) -> None:
    method = record["method"].partition("/")[0]
    record["changed"] = record.get("changed") or {}
    record["role"] = _ROLES.get(method, Role.METHOD)
    record["family"] = "vh-cbm" if method in ("vh-cbm-active", "vh-cbm-random") else ""
    if record["dataset"]["name"] in ("shapes-mini", "shapes-shortcut"):
        record["dataset"]["note"] = (
            "The pictures are this project's own renderings, not DeepMind's."
        )
    for name, info in record.get("metric_info", {}).items():
        if info.get("source_hash") or name not in BUILT_IN_METRICS:
            info["tables"] = ["plugin_metrics"]
        else:
            info |= BUILT_IN_METRICS[name].model_dump(exclude={"version", "is_final"})


def upgrade(record: dict[str, Any], version: int) -> None:
    """In place."""
    for step in (_from_1, _from_2)[version - 1 :]:
        step(record)
    record["format_version"] = FORMAT_VERSION
