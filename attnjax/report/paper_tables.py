"""A paper's tables. Each has its caption, and they are numbered in their order."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from attnjax.errors import listed
from attnjax.evaluation import events
from attnjax.evaluation.results import Cohort, Reader, Results
from attnjax.metrics import agreement
from attnjax.report import headlines, titles
from attnjax.report.headlines import Found
from attnjax.report.methods import analysis
from attnjax.report.tables import Table

_OF_THE_THRESHOLD = ("sensitivity", "specificity", "precision", "npv")
_OF_THE_RISK = ("calibration_slope", "calibration_intercept")
_OF_MAPS = ("pointing", "key_image", "dice", "box_dice", "diameter_error")
_OF_DIAMETERS = ("bias", "lower limit of agreement", "upper limit of agreement")
_ABLATIONS = {
    "Image and inputs": "",
    "Image alone": "image_only/",
    "Inputs alone": "inputs_only/",
    "Gain from the inputs": "gain_over/image_only/",
    "Gain from the image": "gain_over/inputs_only/",
}
_SPLITS = {"train": "training", "val": "validation", "cv": "cross-validated", "all": "scored"}


class Captioned(NamedTuple):
    caption: str
    table: Table


def all_tables(results: Results) -> dict[str, Captioned]:
    """By a name for what each holds."""
    found = {"scored": of_scored(results), "results": main_results(results)}
    if results.labels.findings:
        caption = f"Each finding at its own threshold, in {scored(results)}, with 95% intervals."
        found["findings"] = Captioned(
            caption, headlines.by_finding(results.metrics, results.labels)
        )
    for reader in results.readers:
        found[f"reader/{reader.column}"] = _against(reader, results)
        found[f"grades/{reader.column}"] = by_grade(reader, results)
    if results.uses_inputs:
        found["inputs"] = _gains(results)
    if results.subgroups:
        found["subgroups"] = _subgroups(results)
    if results.by_size:
        caption = "Severe lesions that were found, by their longest diameter."
        found["sizes"] = Captioned(caption, by_size(results))
    if results.development and (results.is_outside or results.split == "test"):
        kind = "adaptation" if results.adaptations else "development"
        found["development"] = _characteristics(results.development, kind, results)
    return found


def scored(results: Results) -> str:
    """As in "the 51 test images"."""
    return _named(results.scored, _kind(results))


def _kind(results: Results) -> str:
    return "separate" if results.is_outside else _SPLITS.get(results.split, results.split)


def _named(cohort: Cohort, kind: str) -> str:
    cases = f"the {cohort.cases} {'synthetic ' * cohort.synthetic}"
    if kind == "separate":
        return f"{cases}{cohort.unit} of the separate data"
    return f"{cases}{kind} {cohort.unit}"


def of_scored(results: Results) -> Captioned:
    return _characteristics(results.scored, _kind(results), results)


def _characteristics(cohort: Cohort, kind: str, results: Results) -> Captioned:
    caption = f"Characteristics of {_named(cohort, kind)}, by outcome."
    if 0 < cohort.patients < cohort.cases:
        caption += (
            " Unless a row names another unit, it counts patients, each under every outcome that "
            "they have."
        )
    if results.shareable:
        caption += " Any rare value, and any count from which it would follow, is withheld."
    return Captioned(caption, cohort.characteristics)


def main_results(results: Results) -> Captioned:
    unit = results.unit.removesuffix("s")
    columns = {}
    for name, found in _splits(results).items():
        has_repeats = "per_group/images" in found and _count(found, "per_group/") < _count(found)
        columns[f"{name}, by {unit}" if has_repeats else name] = found, ""
        if has_repeats and found is results.quoted:
            columns[f"{name}, by patient or video"] = found, "per_group/"
    rows = [["", *columns], ["Number", *(str(_count(*column)) for column in columns.values())]]
    severe = events.severe(results.labels)
    counted = {}
    if severe:
        counted["severe/count"] = f"Number {severe.having}"
        counted["severe/missed_count"] = "Of those, missed"
        counted["severe/others_count"] = "Number of others"
        counted["severe/others_cleared_count"] = "Of those, cleared"
    for key, title in (counted | _main_titles(results)).items():
        cells = [cell(found.get(prefix + key)) for found, prefix in columns.values()]
        if any(cells):
            rows.append([title, *cells])
    caption = f"Results for {scored(results)}"
    if results.cv_beside:
        caption += f", and out of fold for the other {_count(results.cv)}"
    caption += ", with 95% intervals."
    if severe:
        caption += f" For {severe.name}, a case is positive unless it is cleared."
    if results.labels.kind == "classes":
        caption += " Accuracy and recall go by the likeliest class."
    return Captioned(caption, rows)


def _splits(results: Results) -> dict[str, Found]:
    """By a column's heading, with the main result first."""
    name = {"cv": "Out of fold", "all": "All"}.get(results.split, _kind(results).capitalize())
    own: dict[str, Found] = {"Separate data" if results.is_outside else name: results.metrics}
    beside: dict[str, Found] = {"Out of fold": results.cv} if results.cv_beside else {}
    return beside | own if results.quoted is results.cv else own | beside


def _count(found: Found, prefix: str = "") -> int:
    return found.get(f"{prefix}exams", found[f"{prefix}images"])["value"]


def _main_titles(results: Results) -> dict[str, str]:
    labels = results.labels
    keys = list(titles.GRADE_TITLES)  # A key that the results lack gets no row.
    if labels.severe_classes:
        keys += ["severe/auc", *["severe/auc_among_findings"] * titles.has_milder_findings(labels)]
    if labels.severe_classes and labels.negative_classes:
        keys += ["severe/missed", "severe/specificity", "severe/precision", "severe/npv"]
    if titles.has_milder_findings(labels):
        keys += ["severe/brier", *(f"severe/{key}" for key in _OF_THE_RISK)]
    is_binary = len(labels.classes) == 2 and not labels.findings
    if labels.negative_classes and not is_binary:
        keys.append("finding_auc")
    keys += [*_OF_THE_THRESHOLD, "ppv_at_prevalence", "npv_at_prevalence", "review"]
    if not (is_binary and labels.severe_classes):
        keys.append("auc")
    if not (is_binary or labels.negative_classes):
        keys.append("severe/brier")
    keys += ["brier", *_OF_THE_RISK, "accuracy", "balanced_accuracy"]
    named = titles.of(labels)
    found = {key: named[key][0] for key in keys}
    if severe := events.severe(labels):
        found["severe/auc"] = f"ROC AUC for {severe.name}"
    if "prevalence" in results.metrics:
        at = f"at a prevalence of {100 * (results.metrics['prevalence']['value'] or 0):.3g}%"
        found["ppv_at_prevalence"] = f"{named['precision'][0]}, {at}"
        found["npv_at_prevalence"] = f"{named['npv'][0]}, {at}"
    # Called a sensitivity, it would seem to contradict the missed cases, which follow the decision.
    if labels.kind == "classes":
        found |= {f"recall/{c}": f"Recall of {c}, as the likeliest class" for c in labels.classes}
    if labels.kind == "grades":
        found |= {f"auc/at_least/{c}": f"ROC AUC for {c} or worse" for c in labels.classes}
    found |= {key: named[key][0] for key in _OF_MAPS}
    found["diameter_error"] = "Median error of the diameter, as a share of the true one"
    found["pointing"] = "The map peaks on a marked lesion"
    for unit in ("mm", "px"):
        for key, name in zip(agreement.KEYS, _OF_DIAMETERS, strict=True):
            found[f"{key}_{unit}"] = f"Diameter, Bland–Altman {name}, {unit}"
    return found


def _against(reader: Reader, results: Results) -> Captioned:
    prefix = f"reader/{reader.column}/"
    splits = {name: found for name, found in _splits(results).items() if prefix + "auc" in found}
    rows = [["", reader.column, "Model", f"Model less {reader.column}"]]
    for name, found in splits.items():
        part = f", {name.lower()} ({found[prefix + 'images']['value']})" * (len(splits) > 1)
        for title, key, gap in (
            ("ROC AUC", "auc", "difference"),
            ("Sensitivity", "sensitivity", "sensitivity_difference"),
            ("Specificity", "specificity", "specificity_difference"),
        ):
            cells = (cell(found[prefix + each]) for each in (key, f"model_{key}", gap))
            rows.append([title + part, *cells])
    graded = f"the {len(reader.rows)} graded {results.unit}"
    if len(splits) > 1:
        graded = f"the graded {results.unit}, whose numbers are in brackets"
    caption = (
        f"The grades in {reader.column} against the model, for {_suspected(results).name}, in "
        f"{graded}, with 95% intervals. "
        f"{analysis.cut(reader)} {_flags(results)}"
    )
    return Captioned(caption, rows)


def by_grade(reader: Reader, results: Results) -> Captioned:
    event = _suspected(results)
    cleared = "cleared" if results.labels.severe_classes else "not flagged"
    rows = [["Grade", results.unit.capitalize(), event.heading, f"Of those, {cleared}"]]
    rows[0] += ["The others", f"Of those, {cleared}"]
    tallies = reader.by_grade()
    is_suspicious = reader.ranks >= reader.cut
    if len(tallies) > 2 and is_suspicious.any() and not is_suspicious.all():
        tallies[f"All from {reader.order[reader.cut]} on"] = reader.tally(is_suspicious)
    tallies["All"] = reader.tally(reader.ranks >= 0)
    for grade, tally in tallies.items():
        rows.append([grade, *map(str, (tally.severe + tally.others, *tally))])
    caption = (
        f"What would change for patients: {scored(results)} by their grade in {reader.column}"
        f"{', where they have one' * (len(reader.rows) < results.scored.cases)}. Where a grade "
        f"leads to a biopsy, following the model would spare it for the others that are {cleared}, "
        f"and miss the cases {event.having} that are {cleared}. Where a grade leads to none, "
        "the model would add the work-up of all the rest."
    )
    return Captioned(caption, rows)


def _suspected(results: Results) -> events.Event:
    event = events.foremost(results.labels)
    assert event is not None
    return event


def _flags(results: Results) -> str:
    if results.labels.severe_classes:
        return "The model counts as suspicious wherever it does not clear."
    return "The model counts as suspicious wherever it names a finding."


def _gains(results: Results) -> Captioned:
    keys = ["auc", "brier", "accuracy"]
    if results.labels.can_clear:  # Without the inputs, a model may rank well and clear nobody.
        keys += ["sensitivity", "specificity"]
    named = titles.of(results.labels)
    rows = [["", *(named[key][0] for key in keys)]]
    splits = _splits(results)
    for name, found in splits.items():
        part = f", {name.lower()}" * (len(splits) > 1)
        for title, prefix in _ABLATIONS.items():
            rows.append([title + part, *(cell(found.get(prefix + key)) for key in keys)])
    inputs = listed(results.inputs)
    caption = (
        f"What the clinical inputs ({inputs}) add to the image, with 95% intervals. A gain is the "
        "paired difference of both from the other part alone. A lower Brier score is better."
    )
    return Captioned(caption, rows)


def _subgroups(results: Results) -> Captioned:
    labels = results.labels
    keys = ["weighted_kappa" if labels.kind == "grades" else "auc"]
    if labels.severe_classes and labels.negative_classes:
        keys += ["severe/missed", "severe/specificity"]
    else:
        keys += ["sensitivity", "specificity"] if labels.can_clear else ["accuracy"]
    named = titles.of(labels)
    rows = [["", results.unit.capitalize(), *(named[key][0] for key in keys)]]
    for row in results.subgroups:
        found = ({"value": row[k], "low": row[f"{k}_low"], "high": row[f"{k}_high"]} for k in keys)
        rows.append([f"{row['column']}: {row['value']}", str(row["images"]), *map(cell, found)])
    return Captioned(f"Results in subgroups of {scored(results)}, with 95% intervals.", rows)


def by_size(results: Results) -> Table:
    header = ["Diameter", "Lesions", "Not missed", "Sensitivity", "Named as severe"]
    return [header] + [
        [row.band, str(row.lesions), str(row.found), cell(row.sensitivity), str(row.named)]
        for row in results.by_size
    ]


def cell(estimate: Mapping[str, Any] | None) -> str:
    if not estimate or estimate["value"] is None:
        return ""
    if isinstance(estimate["value"], int):
        return str(estimate["value"])
    if estimate["low"] is None:
        return f"{estimate['value']:z.3f}"
    return "{value:z.3f} ({low:z.3f} to {high:z.3f})".format(**estimate)
