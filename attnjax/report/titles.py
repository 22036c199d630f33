"""What the reports call each metric."""

from attnjax.decisions.labels import Labels
from attnjax.evaluation import events

# Each key's title, and what it means in a clinician's words.
TITLES = {
    "accuracy": ("Accuracy", "Images whose prediction is exactly their label."),
    "majority_accuracy": (
        "Majority-class accuracy",
        "What always naming the commonest class scores.",
    ),
    "balanced_accuracy": ("Balanced accuracy", "The mean of the classes' recalls."),
    "auc": ("ROC AUC", "How well each class ranks above the rest. Chance is 0.5."),
    "macro_f1": ("Macro F1", "Precision and recall together, averaged over classes."),
    "kappa": ("Cohen's kappa", "Agreement with the labels beyond chance, which is 0."),
    "mcc": ("Matthews correlation", "Correlation of predictions and labels. Chance is 0."),
    "sensitivity": (
        "Sensitivity",
        "Images with a finding that are flagged. If no class is negative, the severe ones.",
    ),
    "specificity": ("Specificity", "The other images that are not flagged."),
    "precision": ("Positive predictive value", "Flagged images that have a finding."),
    "npv": ("Negative predictive value", "Of the images that are not flagged, those with none."),
    "accuracy_at_threshold": (
        "Accuracy at the threshold",
        "Images rightly flagged or not flagged.",
    ),
    "finding_auc": ("ROC AUC for any finding", "How well findings rank above negative images."),
    "pr_auc": ("Average precision", "The area under the curve of precision against recall."),
    "brier": ("Brier score", "Mean squared error of the probabilities. Lower is better."),
    "calibration_error": (
        "Calibration error",
        "Gap between confidence and accuracy. Lower is better.",
    ),
    "pointing": ("Pointing", "Images whose map peaks inside a marked lesion."),
    "attention_in_box": ("Attention on the lesion", "Share of the map inside marked lesions."),
    "pixel_ap": ("Pixel average precision", "How well the map ranks lesion pixels first."),
}
# The same, for the figures that are shown in sections of their own.
OTHER_TITLES = {
    "dice": (
        "Dice",
        "Overlap of the outline with the true one, from 0 to 1. A missed lesion is 0.",
    ),
    "box_dice": ("Dice of the boxes", "The same between boxes, where the truth is only a box."),
    "diameter_error": ("Error of the diameter", "The median, as a share of the true diameter."),
    "key_image": ("The key image has a mark", "Among the exams that have marks."),
    "calibration_slope": ("Calibration slope", "Ideally 1. Below that, risks are too extreme."),
    "calibration_intercept": (
        "Calibration intercept",
        "Ideally 0. Above that, risks are too low, and below it too high.",
    ),
    "ppv_at_prevalence": ("Positive predictive value", "At the given prevalence."),
    "npv_at_prevalence": ("Negative predictive value", "At the given prevalence."),
    "review": ("Sent to review", "Images that the model leaves to a person."),
    "decision_error": ("Wrong decisions", "Among the images that are not sent to review."),
    "unfamiliar": ("Unfamiliar", "Images unlike anything that the model learned from."),
}
SEVERE_TITLES = {
    "severe/missed": ("Severe cases missed", "Decided as a milder class. Lower is better."),
    "severe/specificity": (
        "Others cleared",
        "Not severe, and so decided. A review does not count.",
    ),
    "severe/auc": ("ROC AUC for severe cases", "How well they rank above the rest. Chance is 0.5."),
}
# Where no class is negative, other keys give the same figures.
BESIDE_FINDINGS = {
    "severe/auc_among_findings": (
        "ROC AUC for severe cases, among findings",
        "The same, without the images that have no finding.",
    ),
    "severe/precision": ("Positive predictive value", "Of those not cleared, the severe ones."),
    "severe/npv": ("Negative predictive value", "Of those cleared, the ones that are not severe."),
    "severe/brier": ("Brier score", "Mean squared error of the severe risk. Lower is better."),
    "severe/calibration_slope": OTHER_TITLES["calibration_slope"],
    "severe/calibration_intercept": OTHER_TITLES["calibration_intercept"],
}
GRADE_TITLES = {
    "weighted_kappa": (
        "Quadratic weighted kappa",
        "Agreement beyond chance, which is 0. Errors count by their square.",
    ),
    "grade_error": ("Mean error in grades", "How many grades it is off. Lower is better."),
    "within_one": ("Within one grade", "Images whose predicted grade is at most one off."),
}
ALL_TITLES = GRADE_TITLES | SEVERE_TITLES | BESIDE_FINDINGS | TITLES | OTHER_TITLES
COMPARED = (
    *GRADE_TITLES,
    *SEVERE_TITLES,
    "accuracy",
    "balanced_accuracy",
    "auc",
    "sensitivity",
    "specificity",
    "brier",
)
_OF_THE_THRESHOLD = ("sensitivity", "specificity", "precision", "npv", "pr_auc")
_OF_THE_RISK = ("calibration_slope", "calibration_intercept")
_BY_CLEARING = {
    "sensitivity": "Severe images that are not cleared: named as severe, or sent to review.",
    "specificity": "The other images that are cleared.",
    "precision": BESIDE_FINDINGS["severe/precision"][1],
    "npv": BESIDE_FINDINGS["severe/npv"][1],
    "accuracy_at_threshold": "Images rightly cleared or not cleared.",
}
ROUGH = (
    "they are cut from the attention map. For better ones, train fast or best on images with masks "
    "or boxes."
)


def of(labels: Labels) -> dict[str, tuple[str, str]]:
    """`ALL_TITLES`, each saying which of this model's questions it is about."""
    titles = dict(ALL_TITLES)

    def name(event: events.Event | None, *keys: str) -> None:
        for key in keys if event else ():
            title, meaning = titles[key]
            titles[key] = f"{title} for {event and event.name}", meaning

    if labels.severe_classes and not labels.negative_classes:
        titles |= {key: (titles[key][0], meaning) for key, meaning in _BY_CLEARING.items()}
    name(events.detected(labels), *_OF_THE_RISK, *(_OF_THE_THRESHOLD if labels.can_clear else ()))
    name(events.severe(labels), *(key for key in BESIDE_FINDINGS if "auc" not in key))
    if labels.findings:
        titles["accuracy"] = (
            "Accuracy, of all findings at once",
            "Images whose every answer is right.",
        )
        titles["auc"] = "ROC AUC, mean over the findings", titles["auc"][1]
        titles["balanced_accuracy"] = "Balanced accuracy", "The mean over the findings."
    elif len(labels.classes) > 2:
        titles["auc"] = "ROC AUC, mean of each class against the rest", titles["auc"][1]
        titles["brier"] = "Brier score, summed over the classes", "From 0 to 2. Lower is better."
    return titles


def listed_keys(labels: Labels) -> list[str]:
    """Those of a table of all figures, without any that would only repeat another."""
    keys = [*(GRADE_TITLES if labels.kind == "grades" else ())]
    keys += SEVERE_TITLES if labels.severe_classes else ()
    keys += BESIDE_FINDINGS if has_milder_findings(labels) else ()
    return keys + [key for key in TITLES if key != "finding_auc" or labels.negative_classes]


def has_milder_findings(labels: Labels) -> bool:
    """Whether "is it severe?" and "is there a finding?" are two questions."""
    differ = (labels.is_severe != labels.is_finding).any()
    return bool(labels.severe_classes and labels.negative_classes and differ)
