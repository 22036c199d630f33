"""Tells a copy from a look-alike: lay one picture on the other, and compare their fine texture.

Two lesions, or two mammograms, can agree in every coarse feature. Only two pictures of the same
scene agree in their texture too.
"""

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from attnjax.data.images.store import SKETCH

_KEYPOINTS = 32
_MATCHING = 0.85  # The cosine above which two descriptors may show the same spot.
_FEWEST_INLIERS = 5
_SIMILAR, _IN_PLACE = 0.8, 2.5  # A cosine and a distance that suffice once two are aligned.
_LABEL_REACH, _FEWEST_ELSEWHERE = 12, 3  # So many matches must lie beyond any one label.
_SMALLEST_OVERLAP = 0.3  # Of either picture.
_FEWEST_PIXELS = 200
_BLACK, _WHITE = 16, 250
_REENCODING = 12  # The grey levels by which saving again may change a sketch.
_SETTLED = 0.9  # An agreement that needs no second try.
_ANOTHER_COLOUR = 40
_NOISE = 0.3  # The variance, in grey levels, below which a region counts as flat.
_RIM = 2  # Pixels, in which the filters see past the picture's edge.
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)

Transform = np.ndarray  # [2, 3]: from the first picture's pixels to the second's.


class Keypoints(NamedTuple):
    places: np.ndarray  # float32 [points, 2]
    descriptors: np.ndarray  # uint8 [points, 128]


def keypoints(sketch: np.ndarray) -> Keypoints:
    # Medical pictures are faint: at SIFT's usual contrast, many would have no point at all.
    sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=0.004)
    points, descriptors = sift.detectAndCompute(sketch, None)
    if not points:
        return Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8))
    # OpenCV finds them in a picture of twice the size, which shifts them by a quarter of a pixel.
    places = np.array([point.pt for point in points[:_KEYPOINTS]], np.float32) - 0.25
    return Keypoints(places, descriptors[:_KEYPOINTS].astype(np.uint8))


def rooted(descriptors: np.ndarray) -> np.ndarray:
    """RootSIFT: unit vectors whose products compare the histograms by Hellinger's kernel."""
    return unit(np.sqrt(descriptors, dtype=np.float32))


def mirrored(descriptors: np.ndarray) -> np.ndarray:
    """What SIFT would give for the same spots in the mirror image."""
    return descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)].reshape(-1, 128)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def by_keypoints(first: Keypoints, second: Keypoints) -> Transform | None:
    """The affine transform, mirroring or not, on which the most matching keypoints agree."""
    if min(len(first.places), len(second.places)) < _FEWEST_INLIERS:
        return None
    ours, theirs = rooted(first.descriptors), rooted(second.descriptors)
    best, most = None, _FEWEST_INLIERS - 1
    for cosines in (ours @ theirs.T, mirrored(ours) @ theirs.T):
        partner = cosines.argmax(axis=1)
        is_mutual = cosines.argmax(axis=0)[partner] == np.arange(len(partner))
        matched = is_mutual & (cosines.max(axis=1) > _MATCHING)
        if matched.sum() > most:
            transform, inliers = cv2.estimateAffine2D(
                first.places[matched],
                second.places[partner[matched]],
                ransacReprojThreshold=1.5,
                maxIters=100,
            )
            if transform is not None and inliers.sum() > most:
                best, most = transform, inliers.sum()
    return best


def is_spread(
    first: Keypoints, second: Keypoints, sketch: np.ndarray, transform: Transform
) -> bool:
    """Whether keypoints match in place all over the second's sketch.

    A label or an outline that strangers share gives matches only in one spot, or along the edge.
    """
    ours = rooted(first.descriptors)
    if np.linalg.det(transform[:, :2]) < 0:
        ours = mirrored(ours)
    moved = first.places @ transform[:, :2].T + transform[:, 2]
    is_in_place = scipy.spatial.distance.cdist(moved, second.places) < _IN_PLACE
    is_matched = (is_in_place & (ours @ rooted(second.descriptors).T > _SIMILAR)).any(axis=0)
    columns, rows = second.places.astype(int).T
    places = second.places[is_matched & (_foreground(sketch)[rows, columns] > 0)]
    elsewhere = (scipy.spatial.distance.cdist(places, places) > _LABEL_REACH).sum(axis=1)
    return bool(min(elsewhere, default=0) >= _FEWEST_ELSEWHERE)


def best_fit(
    first: np.ndarray, second: np.ndarray, proposed: Transform | None, may_be_aligned: bool
) -> tuple[Transform, float]:
    """The transform under which two sketches agree best, and their agreement."""
    best = np.eye(2, 3), 0.0
    # Line drawings and the like have no texture to compare.
    if cv2.norm(first, second, cv2.NORM_INF) <= min(_REENCODING, np.ptp(first) / 8):
        return best[0], 1.0
    if proposed is not None:
        best = proposed, _agreement(first, second, proposed)
    if may_be_aligned and best[1] < _SETTLED and (fit := _by_pixels(first, second)) is not None:
        best = max(best, (fit, _agreement(first, second, fit)), key=lambda each: each[1])
    return best


def colours_agree(first: np.ndarray, second: np.ndarray, transform: Transform) -> bool:
    """For thumbnails: whether nothing but the exposure differs. Texture overlooks one spot."""
    ours, theirs = (
        cv2.resize(each, (SKETCH, SKETCH)).astype(np.float32) for each in (first, second)
    )
    ours = _warped(ours, transform)
    is_lit = np.minimum(ours, theirs).max(axis=-1) > _BLACK  # Turning leaves black corners.
    inner = cv2.erode(is_lit.astype(np.uint8), np.ones((5, 5), np.uint8)).astype(bool)
    ours, theirs = ours[inner], theirs[inner]
    misfit = np.abs(theirs - ours * theirs.sum() / max(ours.sum(), 1)).max(axis=-1)
    return bool(np.count_nonzero(misfit > _ANOTHER_COLOUR) <= 0.005 * SKETCH**2)


def _by_pixels(first: np.ndarray, second: np.ndarray) -> Transform | None:
    """For two sketches that are nearly aligned already, as a video's next frame is."""
    ours, theirs = (_band(sketch, 1, 4) for sketch in (first, second))
    start, whole = np.eye(2, 3, dtype=np.float32), np.ones_like(second)
    try:
        return cv2.findTransformECC(ours, theirs, start, cv2.MOTION_AFFINE, _REFINING, whole, 1)[1]
    except cv2.error:  # It did not converge.
        return None


def _agreement(first: np.ndarray, second: np.ndarray, transform: Transform) -> float:
    """The correlation of two sketches' textures, where the transform makes them overlap."""
    ours, theirs = _foreground(first), _foreground(second)
    overlap = (_warped(ours, transform) & theirs).astype(bool)
    larger = max(abs(np.linalg.det(transform[:, :2])) * ours.sum(), theirs.sum())
    if overlap.sum() < max(_SMALLEST_OVERLAP * larger, _FEWEST_PIXELS):
        return 0.0
    moved = _warped(first.astype(np.float32), transform)
    return float(unit(_texture(moved)[overlap]) @ unit(_texture(second)[overlap]))


def _warped(picture: np.ndarray, transform: Transform) -> np.ndarray:
    return cv2.warpAffine(picture, transform, picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _foreground(sketch: np.ndarray) -> np.ndarray:
    """1 away from any plain background, whose outline and lettering all scans share."""
    spread = cv2.morphologyEx(sketch, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    is_even = cv2.dilate(spread, np.ones((5, 5), np.uint8)) == 0
    is_blank = is_even | (spread <= 2) & ((sketch < _BLACK) | (sketch > _WHITE))
    foreground = cv2.erode((~is_blank).astype(np.uint8), np.ones((9, 9), np.uint8))
    return np.pad(foreground[_RIM:-_RIM, _RIM:-_RIM], _RIM)


def _texture(sketch: np.ndarray) -> np.ndarray:
    """Fine detail at an even contrast, so that a border or burned-in text cannot outweigh it."""
    detail = _band(sketch, 0.7, 1.6)
    return detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 3) + _NOISE)


def _band(sketch: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    grey = sketch.astype(np.float32)
    return cv2.GaussianBlur(grey, (0, 0), fine) - cv2.GaussianBlur(grey, (0, 0), coarse)
