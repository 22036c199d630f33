"""What each ingredient of `best` adds: one is taken out at a time, on grouped folds."""

import attnjax


def get_config() -> attnjax.StudyConfig:
    return attnjax.StudyConfig(
        base=attnjax.get_config("best"),
        variants={
            "best": "",
            "no_zoom": "model.members=attention,patches,locator model.context_layers=3,12",
            "attention_alone": "model.members=attention model.context_layers=3,12",
            "mirror": "model.mirror=true",
            "no_context": "model.context_layers=",
            "last_block": "model.attention_layers=12",
            "no_boxes": "train.map_weight=0",
            "class_weights": "train.balance=weights",
            "resnet18": "model.backbone=resnet18 model.frozen=4",
        },
        seeds=(0,),
        folds=3,
    )
