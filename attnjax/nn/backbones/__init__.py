"""The backbones by name. Each family is one file, with its network, weight layout and spec."""

from attnjax.errors import InputError
from attnjax.nn.backbones import densenet, resnet, vgg, vit
from attnjax.nn.backbones.spec import Backbone

REGISTRY: dict[str, Backbone] = {
    "vgg19": vgg.VGG19,
    "resnet18": resnet.RESNET18,
    "resnet50": resnet.RESNET50,
    "densenet": densenet.DENSENET,
    "dinov2_small": vit.DINOV2_SMALL,
    "vit": vit.ANY_VIT,
}


def named(name: str) -> Backbone:
    if name not in REGISTRY:
        raise InputError(f"config.model.backbone is {name!r}. Choose from: {', '.join(REGISTRY)}.")
    return REGISTRY[name]
