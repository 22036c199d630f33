"""Tells a copy from a look-alike: lay one picture on the other, and compare their fine texture.

Two lesions, or two mammograms, can agree in every coarse feature. Only two pictures of the same
scene agree in their texture too.
"""

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from attnjax.data.store import SKETCH

_KEYPOINTS = 32
_MATCHING = 0.85  # The cosine above which two descriptors may show the same spot.
_FEWEST_INLIERS = 5
_SIMILAR = 0.8  # The cosine that suffices once two pictures are aligned.
_IN_PLACE = 2.5  # Pixels.
_BEYOND_STRANGERS = 0.96  # Short of this agreement, keypoints must match all over the picture.
_LABEL_REACH = 12  # Pixels.
_FEWEST_ELSEWHERE = 3  # So many matches must lie beyond any one label.
_SMALLEST_OVERLAP = 0.3  # Of either picture.
_FEWEST_PIXELS = 200
_BLACK = 16
_WHITE = 250
_REENCODING = 12  # The grey levels by which saving again may change a sketch.
_SETTLED = 0.9  # An agreement that needs no second try.
_ANOTHER_COLOUR = 40
_NOISE = 0.3  # The variance, in grey levels, below which a region counts as flat.
_EDGE = 25  # The step in grey levels that makes a sharp edge.
_CLOSE = 0.75  # An agreement. A video's frames, which agree less, differ in their tissue too.
_SHORTFALL = 0.25  # By so much the tissue may agree less than the whole.
_FEWEST_SMOOTH = 50  # Pixels.
_SMALLEST_SMOOTH = 0.08  # Of the overlap. In ultrasound, the edges are the tissue.
_RIM = 2  # Pixels, in which the filters see past the picture's edge.
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)

Transform = np.ndarray  # [2, 3]: from the first picture's pixels to the second's.


class Keypoints(NamedTuple):
    places: np.ndarray  # float32 [points, 2]
    descriptors: np.ndarray  # uint8 [points, 128]


class Fit(NamedTuple):
    transform: Transform
    agreement: float  # The correlation of the two textures, where they then overlap.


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
    ours = rooted(first.descriptors)
    theirs = rooted(second.descriptors)
    best = None
    most = _FEWEST_INLIERS - 1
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
                best = transform
                most = inliers.sum()
    return best


def is_spread(first: Keypoints, second: Keypoints, sketch: np.ndarray, fit: Fit) -> bool:
    """Whether keypoints match in place all over the second's sketch.

    A label or an outline that strangers share gives matches only in one spot, or along the edge.
    """
    transform, agreement = fit
    if agreement >= _BEYOND_STRANGERS:
        return True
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


def tissue_agrees(first: np.ndarray, second: np.ndarray, fit: Fit) -> bool:
    """Whether two sketches that agree closely still do so away from their sharp edges.

    Where tissue is faint, a label, the film's rim and the body's outline make up nearly all the
    texture, and strangers share those. The band is coarser here, so that it survives a JPEG.
    """
    moved = _warped(first.astype(np.float32), fit.transform)
    steps = np.maximum(_steps(moved, 3), _steps(second, 3))
    is_smooth = cv2.dilate(steps, np.ones((7, 7), np.uint8)) < _EDGE
    overlap = _overlap(first, second, fit.transform)
    tissue = overlap & is_smooth
    is_enough = tissue.sum() >= max(_FEWEST_SMOOTH, _SMALLEST_SMOOTH * overlap.sum())
    if fit.agreement <= _CLOSE or not is_enough:
        return True
    agreement = unit(_band(moved, 1, 2)[tissue]) @ unit(_band(second, 1, 2)[tissue])
    return bool(agreement >= fit.agreement - _SHORTFALL)


def best_fit(
    first: np.ndarray, second: np.ndarray, proposed: Transform | None, may_be_aligned: bool
) -> Fit:
    """The transform under which two sketches agree best."""
    # Line drawings and the like have no texture to compare.
    if cv2.norm(first, second, cv2.NORM_INF) <= min(_REENCODING, np.ptp(first) / 8):
        return Fit(np.eye(2, 3), 1.0)
    best = _fit(first, second, proposed)
    if may_be_aligned and best.agreement < _SETTLED:
        refined = _fit(first, second, _by_pixels(first, second))
        return max(best, refined, key=lambda fit: fit.agreement)
    return best


def colours_agree(first: np.ndarray, second: np.ndarray, transform: Transform) -> bool:
    """For thumbnails: whether nothing but the exposure differs. Texture overlooks one spot."""
    ours = _warped(cv2.resize(first, (SKETCH, SKETCH)).astype(np.float32), transform)
    theirs = cv2.resize(second, (SKETCH, SKETCH)).astype(np.float32)
    is_lit = np.minimum(ours, theirs).max(axis=-1) > _BLACK  # Turning leaves black corners.
    inner = cv2.erode(is_lit.astype(np.uint8), np.ones((5, 5), np.uint8)).astype(bool)
    exposure = theirs[inner].sum() / max(ours[inner].sum(), 1)
    misfit = np.abs(theirs - ours * exposure)[inner].max(axis=-1)
    return bool(np.count_nonzero(misfit > _ANOTHER_COLOUR) <= 0.005 * SKETCH**2)


def _by_pixels(first: np.ndarray, second: np.ndarray) -> Transform | None:
    """For two sketches that are nearly aligned already, as a video's next frame is."""
    ours, theirs = (_band(sketch, 1, 4) for sketch in (first, second))
    start = np.eye(2, 3, dtype=np.float32)
    whole = np.ones_like(second)
    try:
        return cv2.findTransformECC(ours, theirs, start, cv2.MOTION_AFFINE, _REFINING, whole, 1)[1]
    except cv2.error:  # It did not converge.
        return None


def _fit(first: np.ndarray, second: np.ndarray, transform: Transform | None) -> Fit:
    if transform is None:
        return Fit(np.eye(2, 3), 0.0)
    overlap = _overlap(first, second, transform)
    scale = abs(np.linalg.det(transform[:, :2]))
    larger = max(scale * _foreground(first).sum(), _foreground(second).sum())
    if overlap.sum() < max(_SMALLEST_OVERLAP * larger, _FEWEST_PIXELS):
        return Fit(transform, 0.0)
    moved = _warped(first.astype(np.float32), transform)
    return Fit(transform, float(unit(_texture(moved)[overlap]) @ unit(_texture(second)[overlap])))


def _overlap(first: np.ndarray, second: np.ndarray, transform: Transform) -> np.ndarray:
    return (_warped(_foreground(first), transform) & _foreground(second)).astype(bool)


def _warped(picture: np.ndarray, transform: Transform) -> np.ndarray:
    return cv2.warpAffine(picture, transform, picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _foreground(sketch: np.ndarray) -> np.ndarray:
    """1 away from any plain background, whose outline and lettering all scans share."""
    spread = _steps(sketch, 2)
    is_even = cv2.dilate(spread, np.ones((5, 5), np.uint8)) == 0
    is_blank = is_even | (spread <= 2) & ((sketch < _BLACK) | (sketch > _WHITE))
    foreground = cv2.erode((~is_blank).astype(np.uint8), np.ones((9, 9), np.uint8))
    return np.pad(foreground[_RIM:-_RIM, _RIM:-_RIM], _RIM)


def _steps(sketch: np.ndarray, side: int) -> np.ndarray:
    """The range of the grey levels in a square about each pixel."""
    return cv2.morphologyEx(sketch, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))


def _texture(sketch: np.ndarray) -> np.ndarray:
    """Fine detail at an even contrast, so that a border or burned-in text cannot outweigh it."""
    detail = _band(sketch, 0.7, 1.6)
    return detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 3) + _NOISE)


def _band(sketch: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    grey = sketch.astype(np.float32)
    return cv2.GaussianBlur(grey, (0, 0), fine) - cv2.GaussianBlur(grey, (0, 0), coarse)
