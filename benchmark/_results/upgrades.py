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
_RETIRED = {"within_class_auc_p": "Within-class AUC of the probabilities, over all activations."}
_REDEFINED = {
    "f1_task": "Macro F1 of the most probable class.",
    "f1_concept": "Mean F1 of each concept's yes and no, for the method's own decisions.",
    "within_class_auc": "AUC of the scores among images of one class, over all activations.",
}
_RULES = {"vh-cbm-active": "uncertainty", "vh-cbm-plus": "coverage"}


def _from_1(record: dict[str, Any]) -> None:
    method, _, rule = record["method"].partition("/")
    if record["supervision"] == "budget" and not record.get("self_reported"):
        record["acquisition"] = record.get("acquisition") or rule or _RULES.get(method, "random")
    for step in record.get("steps", []):
        step["cost"] = step.get("labels")


def _from_2(record: dict[str, Any]) -> None:
    method = record["method"].partition("/")[0]
    record["changed"] = record.get("changed") or {}
    record["role"] = _ROLES.get(method, Role.METHOD)
    record["family"] = "vh-cbm" if method in ("vh-cbm-active", "vh-cbm-random") else ""
    if record["dataset"]["name"] in ("shapes-mini", "shapes-shortcut"):
        record["dataset"]["note"] = (
            "The pictures are this project's own renderings, not DeepMind's."
        )
    data = record["dataset"]
    is_built_in_derma = data["name"] == "derma" and "lesion type=akiec" in data.get(
        "activations", []
    )
    if is_built_in_derma and "HAM10000" not in data["variant"]:
        data["variant"] = ", ".join(filter(None, ["DermaMNIST", data["variant"]]))
    for name, info in record.get("metric_info", {}).items():
        if name in _RETIRED and not info.get("source_hash"):
            info |= {"tables": ["concept_quality"], "description": _RETIRED[name]}
        elif info.get("source_hash") or name not in BUILT_IN_METRICS:
            info["tables"] = ["plugin_metrics"]
        else:
            info |= BUILT_IN_METRICS[name].model_dump(exclude={"version"})
            if name in _REDEFINED:
                info["description"] = _REDEFINED[name]


def upgrade(record: dict[str, Any], version: int) -> None:
    """In place."""
    for step in (_from_1, _from_2)[version - 1 :]:
        step(record)
    record["format_version"] = FORMAT_VERSION
