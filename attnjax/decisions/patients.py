"""One answer for each patient or video, from the decisions on its images."""

import array
import dataclasses
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from attnjax.decisions import thresholds
from attnjax.decisions.held_out import Fitted, HeldOut
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Goals, Policy, fit_policy
from attnjax.decisions.rule import Decisions, Doubts, decide, of_findings
from attnjax.metrics import classification

# A patient's probabilities are the mean of their most suspicious images'. With all of them it is
# their mean, which suits views of one lesion. With one it is their maximum, which suits a video.
_SHARES = (1.0, 0.5, 0.25, 0.1, 0.0)  # The first stays, unless another is clearly better.
_MOST_IMAGES = 20  # Or a few frames with a lesion would drown in an hour of video.
_CLEAR_GAIN = 0.01  # In AUC.
_SIMILAR_SIZE = 2  # The largest of patients of about one size has so many times the images.
_AS_FOR_IMAGES = "that of images: too few patients or videos with several images were held out"
_EVERY_IMAGE = (
    "that of images, and each of a patient's images must be cleared: too few severe patients or "
    "videos of about one size were held out to show that pooling misses no more"
)


@dataclass(frozen=True)
class Pooling:
    policy: Policy = field(default_factory=Policy)  # For the pooled probabilities.
    share: float = 0.0  # Of a patient's images: the most suspicious, which speak for the patient.
    most_images: int = _MOST_IMAGES
    # The fewest and the most images of the patients on whom it kept the tolerated share of misses.
    # Any other patient is cleared only if each of their images is.
    proven_sizes: tuple[int, int] = (0, 0)


class Patient:
    """Gathers one patient's images as they stream by, in a few numbers for each."""

    def __init__(self, labels: Labels, pooling: Pooling) -> None:
        self._labels = labels
        self._pooling = pooling
        self._probabilities = array.array("d")
        self._counts = Counter[str]()  # Of images, by doubt. One that cannot be told is absent.
        self._by_finding = np.zeros(len(labels.findings), int)
        self.images = 0

    def add(self, image: Decisions) -> None:
        self.images += 1
        self._probabilities.extend(image.probabilities)
        if self._labels.findings:  # A yes outweighs a review, and that a no.
            both = np.stack([self._by_finding, image.by_finding])
            self._by_finding = np.where((both == 1).any(axis=0), 1, both.min(axis=0))
        self._counts["uncleared_image"] += not image.cleared(self._labels)
        for name, flag in image.doubts._asdict().items():
            if flag is not None:
                self._counts[name] += int(flag)

    def add_unreadable(self) -> None:
        self._counts["unreadable"] += 1

    def decided(self) -> Decisions:
        """As a batch of one."""
        labels = self._labels
        counts = self._counts
        probabilities = np.reshape(self._probabilities, (-1, len(labels.classes)))
        pooled = pool(labels, self._pooling, probabilities[None])
        of_most = {
            name: np.array([2 * counts[name] > self.images])
            for name in ("unfamiliar", "other_site", "out_of_range")
            if name in counts
        }
        made = self._decide(pooled, Doubts(**of_most))
        is_cleared = made.cleared(labels)
        denies_something = is_cleared | (not self.images) | bool(labels.findings)
        doubts = made.doubts._replace(
            unreadable=denies_something & bool(counts["unreadable"]),
            uncleared_image=is_cleared & bool(counts["uncleared_image"] and not self._is_proven),
        )
        return self._decide(pooled, doubts)

    def _decide(self, pooled: np.ndarray, doubts: Doubts) -> Decisions:
        if self._labels.findings:
            return of_findings(self._labels, pooled, self._by_finding[None], doubts)
        return decide(self._labels, self._pooling.policy.cuts, pooled, doubts)

    @property
    def _is_proven(self) -> bool:
        """Whether the patient is like those on whom the pooling was shown to be safe."""
        fewest, most = self._pooling.proven_sizes
        counts = self._counts
        is_unusual = counts["unfamiliar"] or counts["out_of_range"] or counts["missing_inputs"]
        is_at_home = 2 * counts["other_site"] <= self.images
        return fewest <= self.images <= most and is_at_home and not is_unusual


def pool(labels: Labels, pooling: Pooling, probabilities: np.ndarray) -> np.ndarray:
    """[patients, class], from [patients, images, class]. With no image, it is NaN."""
    patients, images, classes = probabilities.shape
    if not images:
        return np.full((patients, classes), np.nan)
    if labels.findings:
        highest = probabilities.max(axis=1)
        return np.where(labels.is_finding, highest, 1 - labels.finding_score(highest)[:, None])
    if labels.can_clear:
        count = min(max(math.ceil(pooling.share * images), 1), pooling.most_images)
        most_suspicious = np.argsort(-labels.suspicion(probabilities), kind="stable")[:, :count]
        probabilities = np.take_along_axis(probabilities, most_suspicious[..., None], axis=1)
    return labels.with_one_peak(probabilities.mean(axis=1))


def members(patients: Iterable[Hashable | None]) -> list[list[int]]:
    """Each patient's rows. A row with no patient stands alone."""
    rows: dict[Hashable, list[int]] = {}
    for row, patient in enumerate(patients):
        rows.setdefault((row,) if patient is None else patient, []).append(row)
    return list(rows.values())


def fit_pooling(
    scores: HeldOut, patients: Sequence[list[int]], goals: Goals, of_images: Policy
) -> Pooling:
    """From calibrated scores, each patient's rows in them, and the policy for single images."""
    labels = scores.labels
    if labels.findings:  # A patient has each finding that any of their images has.
        return Pooling()
    sizes = np.array([len(rows) for rows in patients], int)
    by_share = _pooled(scores, patients)
    several = by_share[0.0].rows(sizes > 1)
    # The most suspicious image under the images' own thresholds misses no more than they do.
    fallback = Policy().with_values(
        threshold=Fitted(of_images.threshold, _AS_FOR_IMAGES),
        rule_out=Fitted(of_images.rule_out, _EVERY_IMAGE if of_images.rules_out else ""),
    )
    if not thresholds.supports_threshold(labels.is_suspect[several.truth], several.groups):
        return Pooling(fallback)

    share = max(_SHARES, key=lambda each: _auc(by_share[each]) + _CLEAR_GAIN * (each == _SHARES[0]))
    pooled = by_share[share]
    goals = goals._replace(tolerated_error=0)
    policy = fit_policy(pooled, goals, temperature=1)
    if labels.negative_classes and "threshold" in policy.reasons:
        return Pooling(fallback)
    fewest, most = _commonest_sizes(sizes[(sizes > 1) & labels.is_severe[pooled.truth]])
    alike = fit_policy(pooled.rows((fewest <= sizes) & (sizes <= most)), goals, temperature=1)
    if alike.rules_out and "rule_out" not in alike.reasons:
        return Pooling(policy.no_looser_than(alike.rule_out), share, proven_sizes=(fewest, most))
    rule_out = Fitted(fallback.rule_out, fallback.reasons.get("rule_out", ""))
    return Pooling(policy.with_values(rule_out=rule_out), share)


def unproven(pooling: Pooling, of_images: Policy) -> Pooling:
    """For images that it was not fitted on: a patient is cleared only if each image is."""
    policy = pooling.policy.no_looser_than(of_images.rule_out)
    return dataclasses.replace(pooling, policy=policy, proven_sizes=(0, 0))


def _pooled(scores: HeldOut, patients: Sequence[list[int]]) -> dict[float, HeldOut]:
    """The patients' scores under each share. Those with as many images are pooled at once."""
    labels = scores.labels
    truth = np.array([labels.worst(scores.truth[rows]) for rows in patients], int)
    groups = scores.groups[[rows[0] for rows in patients]]
    pooled = {share: np.zeros((len(patients), len(labels.classes))) for share in _SHARES}
    for alike in members(map(len, patients)):
        images = scores.probabilities[[patients[number] for number in alike]]
        for share, probabilities in pooled.items():
            probabilities[alike] = pool(labels, Pooling(share=share), images)
    return {
        share: HeldOut(labels, truth, probabilities, groups, unit="patients or videos")
        for share, probabilities in pooled.items()
    }


def _auc(scores: HeldOut) -> float:
    positive = scores.labels.is_suspect[scores.truth]
    suspicion = scores.labels.suspicion(scores.probabilities)
    return float(classification.roc_auc(positive, suspicion, np.ones((1, len(scores))))[0])


def _commonest_sizes(sizes: np.ndarray) -> tuple[int, int]:
    """The least and the greatest of the most sizes that are about the same."""
    bands = (sizes[(low <= sizes) & (sizes <= _SIMILAR_SIZE * low)] for low in np.unique(sizes))
    band = max(bands, key=len, default=np.zeros(1, int))
    return int(band.min()), int(band.max())
