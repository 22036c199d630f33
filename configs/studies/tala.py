"""Table I of Xing et al., with guided TALA-Net added."""

import attnjax


def get_config() -> attnjax.StudyConfig:
    return attnjax.StudyConfig(
        base=attnjax.get_config("tala"),
        variants={
            "B1": "model.head=plain",
            "B2": "model.zoom=none",
            "B3": "model.zoom=saliency",
            "B4": "model.attention=channel_mean",
            "B5": "model.attention=channel_max",
            "B6": "model.attention=non_local",
            "tala": "",
            "tala_guided": "train.map_weight=5",
        },
        branches=("tala",),
    )
