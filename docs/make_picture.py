"""Draws the README's picture from a run on the synthetic set.

attnjax train --config=fast && python docs/make_picture.py runs/fast-synthetic
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import attnjax
from attnjax.data.synthetic import draw_frame

FRAMES = (1151, 1117, 1295, 1060, 1058)  # Of the test split.


def main(run: str) -> None:
    images = [draw_frame(index)[0] for index in FRAMES]
    found = attnjax.load(run).predict(images)
    figure = Figure(figsize=(9, 4.1), layout="constrained")
    for n, (above, below) in enumerate(figure.subplots(2, len(images)).T):
        above.imshow(images[n])
        above.contour(found.masks[n], [0.5], colors="cyan", linewidths=1.5)
        above.set_title(f"{found.decision[n]}, {found.diameter_px[n]:.0f} px", fontsize=11)
        below.imshow(found.attention[n], cmap="inferno")
        for axes, name in ((above, "Outline"), (below, "Attention")):
            axes.set(xticks=[], yticks=[], ylabel=name if n == 0 else "")
    figure.suptitle("Synthetic images", x=0.995, ha="right", fontsize=9, color="#666")
    figure.savefig(Path(__file__).with_name("result.png"), dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
