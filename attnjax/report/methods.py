"""A methods paragraph for a manuscript, filled in from the run."""

import attnjax
from attnjax.errors import listed
from attnjax.evaluation.results import Results

_HEADS = {
    "plain": "a plain classifier",
    "attention": "soft attention (Welikala et al.)",
    "tala": "TALA-Net (Xing et al.)",
}
_MEMBERS = {
    "attention": "features pooled over the image and its located region",
    "patches": "the most lesion-like patches",
    "locator": "a lesion locator",
    "zoom": "a second look at the located region",
}
_SPLITS = {"train": "training", "val": "validation", "test": "testing"}


def paragraph(results: Results) -> str:
    parts = (
        _data,
        _model,
        _exams,
        _question,
        _columns,
        _outlines,
        _training,
        lambda r: " ".join(r.adaptations),
        _calibration,
        _rule_out,
        _statistics,
    )
    return " ".join(filter(None, (part(results) for part in parts)))


def _data(results: Results) -> str:
    uses = _SPLITS | ({"train": "adaptation"} if results.adapted else {})
    is_grouped = any(results.patients.values())
    sizes = [
        f"{total} {results.unit}{f' ({results.groups[split]} groups)' * is_grouped} "
        f"for {uses[split]}"
        for split, total in results.totals.items()
    ]
    kind = "synthetic " if results.synthetic else ""
    groups = (
        "A group joins the images of one patient or video, where those were known, and their "
        "near-duplicates."
        if is_grouped
        else "No patients were known, so images were split one by one, with only near-duplicates "
        "kept together."
    )
    return (
        f"The {kind}data set had the {results.labels.kind} {listed(results.labels.scored_classes)}"
        f", with {listed(sizes)}. {groups}"
    )


def _model(results: Results) -> str:
    network = results.architecture
    head = listed([_MEMBERS[name] for name in network.members] or [_HEADS[network.head]])
    start = "random weights" if network.weights == "random" else f"the weights of {network.weights}"
    if results.shareable and not network.revision and network.weights != "random":
        start = "pretrained weights"  # Their source may be a path.
    start += f" (revision {network.revision[:12]})" if network.revision else ""
    circle = " and masked to a circle" if network.field_of_view == "circle" else ""
    frozen = f", its first {network.frozen} layers frozen" if network.frozen else ""
    precision = f" It was fitted in {results.fitted_dtype} precision." * bool(results.fitted_dtype)
    version = (
        f"attnjax {results.fitted_version}"
        if results.fitted_version
        else "an earlier release of attnjax"
    )
    if results.fitted_version != attnjax.__version__:
        version += f", evaluated with version {attnjax.__version__}"
    return (
        f"Images were resized to {network.image_size} × {network.image_size} pixels{circle}. The "
        f"model ({version}) used {head} on the backbone {network.backbone}, with {start}{frozen}."
        f"{precision}"
    )


def _exams(results: Results) -> str:
    if results.unit != "exams":
        return ""
    if not results.exam_pooling:
        return (
            "The model learned from single images, and an exam took its most urgent one's answer."
        )
    return (
        "Each exam's descriptors were pooled over its images: as a mean, and as the expected value "
        f"in the most lesion-like of {results.exam_pooling.draws} images drawn at random. Dice was "
        "computed over each whole exam."
    )


def _question(results: Results) -> str:
    if results.labels.kind == "grades":
        fitting = "The order of the grades was used in fitting. " * results.architecture.is_solved
        return (
            f"{fitting}Probabilities were made unimodal, and their median was the predicted grade."
        )
    if not results.labels.findings:
        return ""
    sensitivity = results.fields.get("train.target_sensitivity")
    aim = (
        f"aimed at a sensitivity of {sensitivity:g}" if sensitivity else "started at its prevalence"
    )
    return (
        "Each finding had its own stack, temperature and threshold. The threshold "
        f"{aim}. Where a finding was unknown, that case was left out of its fit and its scores."
    )


def _columns(results: Results) -> str:
    sentences = []
    if results.inputs:
        sentences.append(
            f"A ridge-penalised logistic regression joined its output with "
            f"{listed(results.inputs)}; scaling and mean imputation were fitted inside each fold."
        )
    if results.targets:
        heads = "ridge regressions" if results.architecture.is_solved else "attention heads"
        sentences.append(f"Further {heads} predicted {listed(list(results.targets))}.")
    return " ".join(sentences)


def _outlines(results: Results) -> str:
    if all(results.metrics[key]["value"] is None for key in ("dice", "box_dice")):
        return ""
    how = (
        "cut from the attention map at half of its peak"
        if results.rough
        else "drawn by a small convolutional decoder on the frozen features"
    )
    return f"Outlines were {how}, and scored at the original size; a missed lesion counted as 0."


def _training(results: Results) -> str:
    fields = results.fields
    if not fields or results.adaptations:  # Its data is not the training data.
        return ""
    if results.architecture.is_solved:
        folds = f"{results.cross_validated.folds}-fold " if results.cross_validated else ""
        return (
            "A linear locator was fitted to the lesion marks or, where those were few, to the "
            "labels. A ridge regression on each descriptor was solved on all images outside the "
            "test split, and the regressions were stacked by their held-out predictions. The whole "
            f"procedure was repeated within {folds}grouped cross-validation."
        )
    text = (
        f"It was trained for {fields['train.epochs']} epochs with {fields['train.optimizer']} "
        f"(peak learning rate {fields['train.learning_rate']:g}, batch size "
        f"{fields['train.batch_size']}, seed {fields['seed']})"
    )
    text += (
        ", and lesion marks, where given, guided its attention."
        if fields["train.map_weight"]
        else "."
    )
    if results.architecture.members:
        folds = f"{results.cross_validated.folds} " if results.cross_validated else ""
        text += (
            f" Heads were trained on {folds}cross-validation folds of all images outside the test "
            "split, and their predictions were averaged."
        )
    return text


def _calibration(results: Results) -> str:
    fitted = [
        f"the {key} ({found['value']:.2f})"
        for key in ("temperature", "threshold")
        if (found := results.metrics[key])["value"] is not None and "reason" not in found
    ]
    source = "Out-of-fold" if results.architecture.members or results.adapted else "Validation"
    return f"{source} predictions set {listed(fitted)}." if fitted else ""


def _rule_out(results: Results) -> str:
    labels = results.labels
    if labels.findings and labels.severe_classes and results.tolerated_miss:
        limits = {name: results.metrics[f"rule_out/{name}"] for name in labels.severe_classes}
        return " ".join(
            f"{name} was ruled out only under a probability of {limit['value']:.2g}, which was "
            f"{limit.get('reason') or _promise(results)}."
            for name, limit in limits.items()
        )
    if not labels.severe_classes or not results.policy.rules_out:
        return ""
    severe = listed(labels.severe_classes, "or")
    how = results.metrics["rule_out"].get("reason") or _promise(results)
    return (
        f"An image was cleared only if its probability of {severe} was under "
        f"{results.policy.rule_out:.2g}, or three quarters of that if it looked like another "
        f"site's. This threshold was {how}."
    )


def _promise(results: Results) -> str:
    return (
        f"fitted on held-out predictions to miss at most {results.tolerated_miss:.0%}, with 95% "
        "confidence"
    )


def _statistics(results: Results) -> str:
    scored = {"cv": "out-of-fold predictions", "all": "all images", "test": "the test images"}
    images = scored.get(results.split) or f"the {_SPLITS[results.split]} images"
    return (
        f"Results are for {images}. The 95% intervals "
        "of proportions (Clopper–Pearson) and AUCs (Newcombe) use an effective sample size that "
        "allows for the groups; all others come from 1,000 bootstrap resamples of groups."
    )
