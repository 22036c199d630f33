"""The methods: how probabilities became decisions."""

from attnjax.errors import listed
from attnjax.evaluation import events
from attnjax.evaluation.results import Results


def calibration(results: Results) -> str:
    if results.adaptations or results.labels.findings:  # Their own sentences say it.
        return ""
    source = "Out-of-fold" if results.architecture.members else "Validation"
    said = []
    temperature = results.metrics["temperature"]
    if "reason" not in temperature:
        said.append(
            f"{source} predictions set the final model's temperature ({temperature['value']:.2f}), "
            "which scales its probabilities."
        )
    threshold = results.metrics["threshold"]
    if threshold["value"] is not None:
        aim = "the best accuracy"
        if sensitivity := results.fields.get("train.target_sensitivity"):
            aim = f"a sensitivity of {sensitivity:g}"
        elif not results.fields:
            aim = "its goal"
        how = threshold.get("reason") or f"fitted on {source.lower()} predictions for {aim}"
        said.append(f"Its threshold for any finding, {threshold['value']:.2f}, was {how}.")
    return " ".join(said)


def rule_out(results: Results) -> str:
    labels = results.labels
    if labels.findings and labels.severe_classes and results.tolerated_miss:
        limits = {name: results.metrics[f"rule_out/{name}"] for name in labels.severe_classes}
        return " ".join(
            f"The final model rules out {name} only under a probability of {limit['value']:.2g}, "
            f"which was {limit.get('reason') or _promise(results)}."
            for name, limit in limits.items()
        )
    event = events.severe(labels)
    if not event or not results.policy.rules_out:
        return ""
    how = results.metrics["rule_out"].get("reason") or _promise(results)
    stricter = []
    if results.metrics["unlike_training_site"]["value"] is not None:
        stricter.append("is three quarters as high for a case that looks like another site's")
    if results.inputs:
        lowest = results.lowest_rule_out
        if lowest < results.policy.rule_out:
            stricter.append(f"falls as low as {lowest:.2g} where inputs are missing")
    return (
        f"The final model clears an {results.unit.removesuffix('s')}, by deciding on a milder "
        f"class, only if its probability of {event.name} is under {results.policy.rule_out:.2g}. "
        f"This threshold was {how}.{f' It {listed(stricter)}.' if stricter else ''}"
    )


def _promise(results: Results) -> str:
    return (
        f"fitted on held-out predictions to miss at most {100 * results.tolerated_miss:g}%, with "
        "95% confidence"
    )


def reviews(results: Results) -> str:
    labels = results.labels
    causes = []
    if results.policy.rules_out or (labels.findings and results.tolerated_miss):
        causes += ["a severe class is neither named nor ruled out"] * bool(labels.severe_classes)
    if results.metrics["unfamiliar"]["value"] is not None:
        causes.append("it is unlike the training images")
    if results.inputs:
        causes.append("an input lies far outside its training range")
    if results.policy.review_below:
        causes.append(f"its class is less probable than {min(results.policy.review_below, 1):.2f}")
    if not causes:
        return ""
    return f"A case goes to a person for review {listed((f'if {each}' for each in causes), 'or')}."


def of_folds(results: Results) -> str:
    if not (results.cv or results.has_notice("out_of_fold")):
        return ""
    return (
        "Out-of-fold figures do not use the final model's calibration or thresholds: each fold's "
        "model got its own from its own training data, with thresholds by the same rules."
    )
