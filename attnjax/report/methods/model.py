"""The methods: what the model is, and how it was fitted."""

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
_SELECTED = {"loss": "lowest validation loss", "auc": "highest validation AUC"}
_BALANCED = {
    "none": "The classes were neither weighted nor resampled.",
    "weights": "Classes were weighted to offset their sizes.",
    "sampling": "Classes were resampled to offset their sizes.",
}


def preprocessing(results: Results) -> str:
    size = results.architecture.image_size
    circle = " and masked to a circle" if results.architecture.field_of_view == "circle" else ""
    said = f"Images were resized to {size} × {size} pixels{circle}."
    if results.window:
        said += " CT was shown in a window centred on {:g} HU, {:g} wide.".format(*results.window)
    return said


def network(results: Results) -> str:
    shape = results.architecture
    head = listed([_MEMBERS[name] for name in shape.members] or [_HEADS[shape.head]])
    start = "random weights" if shape.weights == "random" else f"the weights of {shape.weights}"
    if results.shareable and not shape.revision and shape.weights != "random":
        start = "pretrained weights"  # Their source may be a path.
    start += f" (revision {shape.revision[:12]})" if shape.revision else ""
    frozen = f", its first {shape.frozen} layers frozen" if shape.frozen else ""
    if shape.is_solved:
        frozen = ", and stayed frozen"
    precision = f" It was fitted in {results.fitted_dtype} precision." * bool(results.fitted_dtype)
    version = (
        f"attnjax {results.fitted_version}"
        if results.fitted_version
        else "an earlier release of attnjax"
    )
    if results.fitted_version != attnjax.__version__:
        version += f", evaluated with version {attnjax.__version__}"
    return (
        f"The model ({version}) used {head}. Its backbone, {shape.backbone}, had {start}{frozen}."
        f"{precision}"
    )


def exams(results: Results) -> str:
    if results.unit != "exams":
        return ""
    if not results.exam_pooling:
        return (
            "The model learned from single images, and an exam took its most urgent one's answer."
        )
    return (
        "Each exam's descriptors were pooled over its images: as a mean, and as the expected value "
        f"in the most lesion-like of {results.exam_pooling.draws} images drawn at random."
    )


def question(results: Results) -> str:
    if results.labels.kind == "grades":
        fitting = "The order of the grades was used in fitting. " * results.architecture.is_solved
        return (
            f"{fitting}Probabilities were made unimodal, and their median was the predicted grade."
        )
    if not results.labels.findings:
        return ""
    sensitivity = results.fields.get("train.target_sensitivity")
    aim = "started at its prevalence" if results.adaptations else "was its prevalence"
    if sensitivity:
        aim = f"aimed at a sensitivity of {sensitivity:g}"
    return (
        "Each finding had its own stack, temperature and threshold. The threshold "
        f"{aim}. Where a finding was unknown, that case was left out of its fit and its scores."
    )


def columns(results: Results) -> str:
    sentences = []
    if results.inputs:
        sentences.append(
            f"A ridge-penalised logistic regression was fitted to join the image's prediction with "
            f"{listed(results.inputs)}, with its scaling fitted inside each fold. A case with no "
            "input was judged by the image alone."
        )
    if results.inputs and results.cv and not results.adaptations:
        sentences.append(
            "An input's plausible range or its categories came from all development data, without "
            "the labels."
        )
    if len(results.inputs) > 1:
        sentences.append("If only some were missing, each of those took its training mean.")
    if results.targets:
        heads = "ridge regressions" if results.architecture.is_solved else "attention heads"
        sentences.append(f"Further {heads} predicted {listed(list(results.targets))}.")
    return " ".join(sentences)


def outlines(results: Results) -> str:
    if all(results.metrics[key]["value"] is None for key in ("dice", "box_dice")):
        return ""
    how = (
        "cut from the attention map at half of its peak"
        if results.rough
        else "drawn by small convolutional decoders on the backbone's features, which were trained "
        "on the development set's marks (AdamW; cross entropy and Dice)"
    )
    whole = ", over each whole exam" * (results.unit == "exams")
    return (
        f"Outlines were {how}, and scored by Dice at the original size{whole}; a missed lesion "
        "counted as 0. A diameter was an outline's longest, and its error was summarised by the "
        "median share of the true diameter and by Bland–Altman limits."
    )


def training(results: Results) -> str:
    """Before any adapting."""
    fields = results.fields
    if results.architecture.is_solved:
        return (
            f"{_locator(results)} A ridge regression was solved on each descriptor, at the one of "
            "three penalties with the least error on held-out groups. A logistic regression on "
            "their held-out predictions stacked them. No image was augmented."
        )
    if not fields:
        return ""
    said = f"It was trained {_schedule(results)}"
    if results.architecture.members:  # Of an earlier release.
        return f"{said} Heads were trained on cross-validation folds, and averaged."
    return " ".join(filter(None, [said, _augmentation(results), selection(results)]))


def _schedule(results: Results) -> str:
    fields = results.fields
    said = (
        f"for {fields['train.epochs']} epochs with {fields['train.optimizer']} "
        f"(peak learning rate {fields['train.learning_rate']:g}, batch size "
        f"{fields['train.batch_size']}, seed {fields['seed']})"
    )
    guided = ", and lesion marks, where given, guided its attention"
    return f"{said}{guided if fields['train.map_weight'] else ''}."


def _locator(results: Results) -> str:
    development = None if results.adaptations else results.development
    if not (development and results.fields):
        return "A linear locator was fitted to any boxes or masks, or else to the labels."
    if not (development.marked and results.fields["train.map_weight"]):
        return "A linear locator was fitted to the labels alone."
    marked = f"{development.marked} development {development.unit}"
    if (share := results.fields["data.box_fraction"]) < 1:
        marked = f"{share:.0%} of the development {development.unit} that had any"
    return (
        f"A linear locator was fitted to the boxes or masks of {marked}; in a fit with few of "
        "them, the labels guide it too. A prediction needs no box or mask."
    )


def _augmentation(results: Results) -> str:
    if results.adaptations:  # Its settings for data are the new site's.
        return ""
    fields = results.fields
    flips = {"none": "", "horizontal": "mirrored, ", "both": "flipped both ways, "}
    return (
        f"At random, training images were {flips[fields['data.flips']]}rotated by up to "
        f"{fields['data.rotation']:g}°, scaled by up to {fields['data.scale']:.0%} and shifted by "
        f"up to {fields['data.shift']:.0%}."
    )


def selection(results: Results) -> str:
    """Of a trained network's epoch."""
    select = results.fields["train.select"]
    if select == "last":
        return "The last epoch's weights were kept."
    best = _SELECTED.get(select) or f"highest validation {select.replace('_', ' ')}"
    return f"The epoch with the {best} was kept."


def balance(results: Results) -> str:
    how = results.fields.get("train.balance")
    if results.architecture.is_solved and how == "sampling":
        how = "weights"
    if results.labels.findings and how:
        how = "none"
    return _BALANCED[how] if how else ""


def adaptations(results: Results) -> str:
    return " ".join(results.adaptations)
