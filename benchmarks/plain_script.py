"""What a user would write without attnjax: DINOv2-small's features, and a logistic regression.

    python benchmarks/plain_script.py ultrasound

It reads a manifest.csv with the columns image, label and split, and prints the test accuracy.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

SIZE, BATCH = 224, 8
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@torch.inference_mode()
def features(files: list[Path]) -> np.ndarray:
    """The class token, and the mean patch."""
    model, found = AutoModel.from_pretrained("facebook/dinov2-small").eval(), []
    for start in range(0, len(files), BATCH):
        opened = (Image.open(file).convert("RGB") for file in files[start : start + BATCH])
        pixels = np.stack([image.resize((SIZE, SIZE)) for image in opened]) / np.float32(255)
        tokens = model(torch.from_numpy((pixels - MEAN) / STD).permute(0, 3, 1, 2))[0]
        found.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    return torch.cat(found).numpy()


def main(data: Path) -> None:
    with (data / "manifest.csv").open(newline="") as stream:
        rows = list({row["image"]: row for row in csv.DictReader(stream)}.values())
    x, y = features([data / row["image"] for row in rows]), np.array([r["label"] for r in rows])
    test = np.array([row["split"] == "test" for row in rows])
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    print(model.fit(x[~test], y[~test]).score(x[test], y[test]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
