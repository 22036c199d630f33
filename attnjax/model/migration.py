"""Opens what releases 1 to 3 stored.

Format 1 has the network's tensors alone. Format 2 has no severe classes and no limits on its
inputs, and its `fast` and `best` are an `Ensemble`. Format 3 does not store its constants.
"""

import csv
import dataclasses
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.config import DataConfig, recipes
from attnjax.config.resolution import resolve_data
from attnjax.data.columns import clinical, severity
from attnjax.decisions import patients, rule, rule_out
from attnjax.decisions.held_out import Fitted, HeldOut
from attnjax.decisions.thresholds import NEVER
from attnjax.model.core import Model
from attnjax.model.fusion import IMAGE_ONLY, TabularFusion
from attnjax.runtime import storage

_DESCRIPTORS_OF_MEMBER = {
    "attention": ("whole", "spread", "inside", "contrast", "rim"),
    "patches": ("peak",),
    "locator": ("salience",),
    "zoom": ("zoom",),
}
_DESCRIPTORS = {
    "smoothing": 0.7,
    "inside_from": 0.3,
    "region_ramp": (0.2, 0.2),
    "core_ramp": (0.4, 0.3),
    "peak_sharpness": 12,
    "peak_centring": 0.75,
    "telling_cells": 3,
    "strongest_cells": (1, 3, 10, 40),
}
_ZOOM = {"level": 0.5, "side_in_deviations": 5.4, "smallest_side": 0.25, "focus": 0.2}
# Formats 2 and 3 keep these weights among the batch statistics.
_SOLVED_WEIGHTS = ("locator", "heads", "site", "patches_bias", "decoder")
_ENSEMBLE_WEIGHTS = ("locator_readout", "patches_bias", "zoom_bias", "fusion_scale", "fusion_bias")
_OUTLYING = 10  # Deviations: about where the limits of an evenly spread column lie.


def in_todays_format(
    old: dict[str, Any], arrays: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries of model.json, and the arrays. They give the probabilities that they gave."""
    severe = old.get("severe", {})
    reasons = dict(old["unfitted"])
    of_groups = {"rule_out": reasons.pop("group_rule_out")} if "group_rule_out" in reasons else {}
    targets = old.get("targets", ())
    described: dict[str, Any] = old | {
        "severe_classes": severe.get("severe_classes", ()),
        "severity": severe.get("severity", ()),
        "review_below": old.get("review_below", 0.0),
        "rule_out": severe.get("rule_out", NEVER),
        "stricter_elsewhere": 0.75,
        "reasons": reasons,
        "pooling": {
            "policy": {
                "threshold": severe.get("group_threshold", 0.5),
                "rule_out": severe.get("group_rule_out", NEVER),
                "reasons": of_groups,
            },
            "share": severe.get("group_share", 1.0),
            "most_images": 20,
        },
        "other_policies": {
            f"target/{each['column']}": {name: each[name] for name in ("temperature", "threshold")}
            for each in targets
        },
        "backbone": _renamed(old.get("backbone", {})),
        "preprocessing": {"decoding": 1} | old["preprocessing"],
        "inputs": old.get("inputs", ()),
        "farthest_input": 4,
        "targets": [{name: each[name] for name in ("column", "classes")} for each in targets],
        "provenance": {
            "goals": old.get("goals", {}),
            "dtype": old["architecture"]["dtype"].replace("auto", ""),
            "adaptations": old.get("adaptations", ()),
            "pixel_column": old.get("pixel_column", ""),
        },
    }
    arrays["fusion"] = arrays.pop("joint", {})
    members = old["architecture"].get("members")
    if members and not old.get("ensemble"):
        names = sorted(name for member in members for name in _DESCRIPTORS_OF_MEMBER[member])
        described["solved"] = {"descriptors": _DESCRIPTORS | {"names": names}, "zoom": _ZOOM}
        described["solved"] |= {"home": 0.9, "away": 1.4, "bits": 16, "outlines": old["outlines"]}
    if members:
        fitted = arrays["batch_stats"]
        moved = _ENSEMBLE_WEIGHTS if old.get("ensemble") else _SOLVED_WEIGHTS
        arrays["params"] |= {name: fitted.pop(name) for name in moved if name in fitted}
    return described, arrays


def with_todays_promises(model: Model, old: dict[str, Any], run: Path) -> Model:
    """With the thresholds that it lacks, or that were too loose. It clears no more than it did."""
    model = _made_cautious(model) if "severe" in old else _with_rule_out(model, run)
    if not model.fusion:
        return model
    # Nothing shows which image-only scores are safe to clear.
    policies = {**model.other_policies, IMAGE_ONLY: model.policy.no_looser_than(0)}
    return dataclasses.replace(model, fusion=_with_limits(model.fusion), other_policies=policies)


def out_of_fold(run: Path, classes: tuple[str, ...]) -> list[dict[str, Any]]:
    """These releases kept their out-of-fold scores only in a table for people.

    Each entry is one of records.json, with its probabilities and flags. There are none if the
    table is missing, or was saved again in another shape.
    """
    try:
        records = json.loads((run / "records.json").read_bytes())["records"]
        by_name = {record["name"]: record for record in records}
        with (run / "cv_predictions.csv").open(encoding="utf-8", newline="") as stream:
            return [
                by_name[storage.unguarded(row["image"])]
                | {
                    "probabilities": [float(row[f"p_{name}"]) for name in classes],
                    "pointing": {"0": False, "1": True}.get(row.get("pointing", "")),
                    "unfamiliar": row.get("unfamiliar") == "1",
                    "is_close_call": row.get("reason") == rule.CLOSE_CALL,
                }
                for row in csv.DictReader(stream)
            ]
    except (OSError, KeyError, TypeError, ValueError, csv.Error):
        return []


def _with_rule_out(model: Model, run: Path) -> Model:
    """From the run's out-of-fold scores if it has any. Its test scores are never read."""
    config = run / "config.json"
    data = recipes.get_config(config).data if config.is_file() else DataConfig()
    classes = model.labels.classes
    order = severity.ranked(classes, resolve_data(data).source)
    severe = severity.guessed(classes, model.labels.negative_classes, order)
    labels = dataclasses.replace(model.labels, severe_classes=severe, severity=order)
    rows = out_of_fold(run, classes)
    scores = HeldOut(
        labels,
        labels.indices(row["label"] for row in rows),
        np.reshape([row["probabilities"] for row in rows], (-1, len(classes))),
        np.array([row["cluster"] for row in rows], int),
    )
    goals = model.provenance.goals
    policy = model.policy.with_values(rule_out=rule_out.fit_rule_out(scores, goals.tolerated_miss))
    pooling = patients.fit_pooling(
        scores, patients.members(r["group"] for r in rows), goals, policy
    )
    return dataclasses.replace(model, labels=labels, policy=policy, pooling=pooling)


def _made_cautious(model: Model) -> Model:
    """With too few cases, release 3 lowered a score too little, and not always the lowest one."""
    counts = re.search(r"needs (\d+) .* had (\d+)", model.policy.reasons.get("rule_out", ""))
    if not counts:
        return model
    needed, cases = map(int, counts.groups())
    limit = model.policy.rule_out
    # After adapting with labels, the count is the site's, and did not set the threshold.
    if cases and all("unlabelled" in each for each in model.provenance.adaptations):
        rank = 1 + math.floor(cases * model.provenance.goals.tolerated_miss / 2)
        limit *= math.sqrt(cases / needed) / rank
    policy = model.policy.with_values(rule_out=Fitted(limit, rule_out.caution(cases, needed)))
    return dataclasses.replace(model, policy=policy)


def _with_limits(fusion: TabularFusion) -> TabularFusion:
    """Each number that has no limits gets them from its mean and deviation."""
    centres = dict(zip(fusion.slots, fusion.arrays["centre"].T, strict=True))
    scales = dict(zip(fusion.slots, fusion.arrays["scale"].T, strict=True))

    def limited(column: clinical.Column) -> clinical.Column:
        if column.kind != clinical.NUMBER or column.limits or not scales[column.name].all():
            return column
        centre = centres[column.name]
        reach = _OUTLYING / scales[column.name]
        limits = float((centre - reach).min()), float((centre + reach).max())
        return dataclasses.replace(column, limits=limits)

    return dataclasses.replace(fusion, columns=tuple(map(limited, fusion.columns)))


def _renamed(transformer: dict[str, Any]) -> dict[str, Any]:
    """Format 2 described a transformer by Transformers' model_type and each block's width."""
    if "model_type" not in transformer:
        return transformer
    kept = ("mean", "std", "patch", "heads", "hidden", "epsilon", "qkv_bias", "registers")
    return {name: transformer[name] for name in kept} | {
        "blocks": len(transformer["widths"]),
        "width": transformer["widths"][0],
        "layer_scale": transformer["model_type"] != "vit",
        "antialias": transformer["model_type"] == "dinov2_with_registers",
    }
