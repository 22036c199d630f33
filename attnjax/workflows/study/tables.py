"""A study's scores and paired differences, as Markdown, CSV and LaTeX, and its figure."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.config import StudyConfig
from attnjax.metrics import grades, intervals
from attnjax.metrics.classification import Metric
from attnjax.report import pictures, titles
from attnjax.report.tables import as_text, latex, markdown
from attnjax.runtime import console, storage
from attnjax.workflows.study.outcomes import Outcome

Repeats = dict[str, Outcome]

_OF_SEVERE_CLASSES = ("severe/missed", "severe/specificity")
_COMPARED = ("accuracy", "auc", "kappa", "pointing")
_AT_THRESHOLD = ("accuracy_at_threshold", "sensitivity", "specificity", "precision")


def write_tables(
    study: StudyConfig, finished: dict[str, Repeats], missing: list[str], out: Path
) -> None:
    baseline = next(iter(finished))
    labels = next(o for repeats in finished.values() for o in repeats.values()).labels
    compared = (*_OF_SEVERE_CLASSES, *_COMPARED) if labels.severe_classes else _COMPARED
    compared = (*(grades.KEYS if labels.kind == "grades" else ()), *compared)
    of_keys = titles.of(labels)
    names = {key: of_keys[key][0] for key in (*compared, *_AT_THRESHOLD)}
    names |= {f"recall/{name}": f"Recall of {name}" for name in labels.scored_classes}
    rows: list[dict[str, Any]] = [
        {"variant": name, "runs": len(repeats)}
        | _scores(repeats, branch, list(names))
        | (_differences(repeats, branch, finished[baseline], compared) if name != baseline else {})
        for name, repeats, branch in _rows(study, finished)
    ]
    storage.write_csv(out / "results.csv", rows)

    kind = "synthetic " * (study.base.data.path is None)
    scores = [["Variant", "Runs", *names.values()]]
    scores += [[row["variant"], str(row["runs"]), *(_mean(row, k) for k in names)] for row in rows]
    differences = [["Variant", *(names[key] for key in compared)]] + [
        [row["variant"], *(_difference(row, key) for key in compared)]
        for row in rows
        if row["variant"] != baseline
    ]
    scored = f"{kind}test images" if study.folds == 1 else f"{study.folds} held-out {kind}folds"
    if study.folds == 1 and not study.base.data.test_fraction:
        scored = f"{kind}images out of fold"
    tables = {f"Scores on {scored}: mean ± s.d. over runs.": scores}
    if differences[1:]:
        tables[
            f"Paired differences from {baseline}, with 95% intervals from resampling groups. "
            "The intervals leave out the variation between seeds."
        ] = differences
    notes = [f"Missing runs: {', '.join(missing)}."] * bool(missing)
    counts = [
        _missed(name, repeats)
        for name, repeats in finished.items()
        if repeats and labels.severe_classes
    ]
    pages = [
        f"# {study.name}",
        *map(as_text, counts),
        *notes,
        *map(markdown, tables, tables.values()),
    ]
    storage.write_bytes(out / "results.md", "\n\n".join([*pages, "![](maps.png)\n"]).encode())
    source = [*(f"% {note}\n" for note in notes), *map(latex, tables, tables.values())]
    storage.write_bytes(out / "results.tex", "\n".join(source).encode())
    _draw_maps(finished, kind, out / "maps.png")

    console.say("\n".join(["", *counts, next(iter(tables))]))
    console.table(scores[0][:6], (row[:6] for row in scores[1:]))
    console.say("\n".join([*notes, f"Tables: {out / 'results.md'}"]))


def _missed(name: str, repeats: Repeats) -> str:
    counts = np.array([outcome.missed() for outcome in repeats.values()])
    each = f", on average over {len(counts)} runs" * (len(counts) > 1)
    missed, severe = counts.mean(axis=0)
    return f"{name} missed {missed:.3g} of {severe:.4g} severe images{each}."


def _rows(study: StudyConfig, finished: dict[str, Repeats]) -> Iterator[tuple[str, Repeats, str]]:
    for name, repeats in finished.items():
        branches = list(next(iter(repeats.values())).decisions) if repeats else []
        for branch in branches if name in study.branches else branches[:1]:
            yield f"{name}, {branch} branch" if branch else name, repeats, branch


def _scores(repeats: Repeats, branch: str, keys: list[str]) -> dict[str, float | None]:
    measured = [o.measure(branch, np.ones((1, len(o.records)))) for o in repeats.values()]
    row: dict[str, float | None] = {}
    for key in keys:
        values = np.array([run.get(key, [np.nan])[0] for run in measured])
        values = values[np.isfinite(values)]
        row[key] = float(values.mean()) if len(values) else None
        row[f"{key}_sd"] = float(values.std(ddof=1)) if len(values) > 1 else None
    return row


def _differences(
    repeats: Repeats, branch: str, baseline: Repeats, keys: tuple[str, ...]
) -> dict[str, float | None]:
    """The mean over runs with the same seed and test images. One resample serves them all."""
    pairs = [
        (ours, baseline[repeat])
        for repeat, ours in repeats.items()
        if repeat in baseline and _images(ours) == _images(baseline[repeat])
    ]
    if not pairs:
        return {}
    records = {record.identity: record for ours, _ in pairs for record in ours.records}
    column = {identity: index for index, identity in enumerate(records)}

    def measure(weights: np.ndarray) -> dict[str, Metric]:
        gaps = []
        for ours, theirs in pairs:
            own = weights[:, [column[identity] for identity in _images(ours)]]
            new = ours.measure(branch, own)
            old = theirs.measure("", own)
            gaps.append([new[key] - old[key] for key in keys])
        return {key: Metric(gap, "") for key, gap in zip(keys, np.mean(gaps, 0), strict=True)}

    labels = np.unique([record.label for record in records.values()], return_inverse=True)[1]
    groups = np.array([record.cluster for record in records.values()])
    row: dict[str, float | None] = {}
    for key, found in intervals.estimate(measure, labels, groups).items():
        name = f"{key}_difference"
        row |= {name: found["value"], f"{name}_low": found["low"], f"{name}_high": found["high"]}
    return row


def _images(outcome: Outcome) -> list[str]:
    return [record.identity for record in outcome.records]


def _mean(row: dict[str, Any], key: str) -> str:
    if row[key] is None:
        return "n/a"
    return f"{row[key]:.3f}" + ("" if row[f"{key}_sd"] is None else f" ± {row[f'{key}_sd']:.3f}")


def _difference(row: dict[str, Any], key: str) -> str:
    value, low, high = (row.get(f"{key}_difference{end}") for end in ("", "_low", "_high"))
    if value is None:
        return "n/a"
    return f"{value:+.3f}" + ("" if low is None else f" ({low:+.3f} to {high:+.3f})")


def _draw_maps(finished: dict[str, Repeats], kind: str, file: Path) -> None:
    """A row for each of a few test images, and a column for each variant."""
    repeat, first = next(item for repeats in finished.values() for item in repeats.items())
    shown = {
        name: repeats[repeat].maps
        for name, repeats in finished.items()
        if repeat in repeats and repeats[repeat].maps.keys() == first.maps.keys()
    }
    tiles = []
    for record in {r.digest: r for r in first.records if r.digest in first.maps}.values():
        tile = pictures.tile(first.store.picture(record), (record.width, record.height))
        views = [(tile, kind + record.label)]
        views += [(pictures.overlay(tile, maps[record.digest]), n) for n, maps in shown.items()]
        mask = first.store.outline(record)
        tiles += [(pictures.marked(view, record, mask), caption) for view, caption in views]
    pictures.save(pictures.sheet(tiles, len(shown) + 1), file)
