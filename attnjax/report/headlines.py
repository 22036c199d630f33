"""The results in plain sentences, for the terminal, the report, the page and the model card."""

from collections.abc import Mapping
from typing import Any

from attnjax.decisions.labels import Labels
from attnjax.errors import listed

Found = Mapping[str, Any]  # One split of metrics.json.


def cases(found: Found) -> tuple[int, str]:
    """How many the figures count, and of what."""
    unit = "exams" if "exams" in found else "images"
    return found[unit]["value"], unit


def headline(found: Found, labels: Labels) -> list[str]:
    """What was missed and what was cleared. With no severe class, each class's sensitivity."""
    count, unit = cases(found)
    if "severe/count" not in found:
        recalls = ((name, found[f"recall/{name}"]) for name in labels.classes)
        parts = [
            f"{percent(each)} for {name}" for name, each in recalls if each["value"] is not None
        ]
        return [
            f"Its sensitivity, the share of a class's {unit} that it names, is {listed(parts)}."
        ]
    sentences = _counted(found, labels, "", unit)
    if "per_group/images" in found and found["per_group/images"]["value"] < count:
        first, *rest = _counted(found, labels, "per_group/", "patients or videos")
        sentences.append(" ".join([f"With one answer for each patient or video: {first}", *rest]))
    if "against/severe/missed" in found and (count := found["severe/count"]["value"]):
        before = round(found["against/severe/missed"]["value"] * count)
        sentences.append(f"The model that it is compared with missed {before} of those {count}.")
    return sentences


def against_readers(found: Found) -> list[str]:
    sentences = []
    for key in found:
        if not (key.startswith("reader/") and key.endswith("/difference")):
            continue
        prefix = key.removesuffix("difference")
        gap = found[key]
        name = prefix.removeprefix("reader/").removesuffix("/")
        if gap["value"] is None:
            sentences.append(f"The grades in {name} cannot be compared: {gap['reason']}.")
            continue
        verdict = (
            f"These images show no clear difference between the model and the grades in {name}"
        )
        if gap["low"] is not None and gap["high"] < 0:
            verdict = f"The grades in {name} are better than the model"
        elif gap["low"] is not None and gap["low"] > 0:
            verdict = f"The model is better than the grades in {name}"
        theirs, ours, count = (found[prefix + k]["value"] for k in ("auc", "model_auc", "images"))
        interval = "" if gap["low"] is None else f" ({gap['low']:+.2f} to {gap['high']:+.2f})"
        sentences.append(
            f"{verdict}: on the {count} graded {cases(found)[1]}, the grades have an AUC of "
            f"{theirs:.2f} and the model {ours:.2f}, a difference of {gap['value']:+.2f}{interval}."
        )
    return sentences


def percent(estimate: Found) -> str:
    if estimate["low"] is None:
        return f"{estimate['value']:.0%}"
    return f"{estimate['value']:.0%} ({estimate['low']:.0%} to {estimate['high']:.0%})"


def _counted(found: Found, labels: Labels, prefix: str, units: str) -> list[str]:
    def count(key: str) -> int:
        return found[f"{prefix}severe/{key}"]["value"]

    severe = listed(labels.severe_classes, "or")
    sentences = [f"None of the {units} is {severe}, so it is unknown how many would be missed."]
    if count("count"):
        kind = f"{severe} {units}" if units in ("images", "exams") else f"with {severe}"
        verb = "was" if count("missed_count") == 1 else "were"
        share = percent(found[f"{prefix}severe/missed"])
        sentences = [f"{count('missed_count')} of {count('count')} {kind} {verb} missed: {share}."]
    if count("others_count"):
        share = percent(found[f"{prefix}severe/specificity"])
        sentences.append(
            f"Of the {count('others_count')} others, it cleared {count('others_cleared_count')}: "
            f"{share}. It sent {count('others_review_count')} of them to review."
        )
    return sentences
