"""What the reports call each metric."""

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
    "sensitivity": ("Sensitivity for any finding", "Images with a finding that are flagged."),
    "specificity": (
        "Specificity for any finding",
        "Images without a finding that are not flagged.",
    ),
    "precision": ("Precision", "Flagged images that have a finding."),
    "npv": ("Negative predictive value", "Images that are not flagged, and have no finding."),
    "accuracy_at_threshold": (
        "Accuracy at the threshold",
        "Images rightly flagged or not flagged.",
    ),
    "finding_auc": ("ROC AUC for any finding", "How well findings rank above negative images."),
    "pr_auc": ("PR AUC", "Average precision for any finding."),
    "brier": ("Brier score", "Squared error of the probabilities. Lower is better."),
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
    "calibration_intercept": ("Calibration intercept", "Ideally 0. Above that, risks are too low."),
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
GRADE_TITLES = {
    "weighted_kappa": (
        "Quadratic weighted kappa",
        "Agreement beyond chance, which is 0. Errors count by their square.",
    ),
    "grade_error": ("Mean error in grades", "How many grades it is off. Lower is better."),
    "within_one": ("Within one grade", "Images whose predicted grade is at most one off."),
}
ALL_TITLES = GRADE_TITLES | SEVERE_TITLES | TITLES | OTHER_TITLES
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
ROUGH = (
    "they are cut from the attention map. For better ones, train fast or best on images with masks "
    "or boxes."
)
