"""What each ingredient of `best` adds: one is taken out at a time, on grouped folds."""

import attnjax


def get_config() -> attnjax.StudyConfig:
    return attnjax.StudyConfig(
        base=attnjax.get_config("best"),
        variants={
            "best": "",
            "no_zoom": "model.members=attention,patches,locator",
            "attention_alone": "model.members=attention",
            "no_centring": "model.centring=0",
            "no_mirror": "model.mirror=false",  # As `best` is now; kept for commands that name it.
            "mirror": "model.mirror=true",
            "no_smoothing": "model.smooth_scores=false",
            "squared_loss": "train.map_loss=squared train.map_weight=2.5",
            "last_block": "model.attention_layers=12",
            "no_boxes": "train.map_weight=0",
            "class_weights": "train.balance=weights",
            "resnet18": "model.backbone=resnet18 train.learning_rate=1.5e-3",
        },
        seeds=(0,),
        folds=3,
    )
