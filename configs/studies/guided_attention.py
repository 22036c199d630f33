"""Table 2 of Welikala et al., on ResNet-18. For VGG-19: --config.base.model.backbone=vgg19."""

import attnjax


def get_config() -> attnjax.StudyConfig:
    return attnjax.StudyConfig(
        base=attnjax.get_config("guided_resnet"),
        variants={
            "plain": "model.head=plain train.map_weight=0",
            "attention": "train.map_weight=0",
            "guided": "",
        },
    )
