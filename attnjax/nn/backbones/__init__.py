"""The backbones by name. Each family is one file, with its network and its loader."""

import os

from attnjax.errors import InputError
from attnjax.nn import sources
from attnjax.nn.backbones.base import Backbone
from attnjax.nn.backbones.densenet import DenseNet
from attnjax.nn.backbones.resnet import ResNet
from attnjax.nn.backbones.vgg import VGG
from attnjax.nn.backbones.vit import VisionTransformer
from attnjax.nn.backbones.vit_configs import described

REGISTRY: dict[str, Backbone] = {
    "vgg19": VGG(),
    "resnet18": ResNet(),
    "resnet50": ResNet(weights="timm/resnet50.a1_in1k", blocks=(3, 4, 6, 3), bottleneck=True),
    "densenet": DenseNet(),
    "dinov2_small": VisionTransformer(),
}


def backbone(name: str | os.PathLike[str], revision: str | None = None) -> Backbone:
    """A backbone by its short name, or the vision transformer in a hub repository or a folder.

    It maps [batch, height, width, 3] pixels, from 0 to 255, to a list with the
    [batch, h, w, channels] output of each layer. `pretrained` then fills in its weights.

    Args:
        name: vgg19, resnet18, resnet50, densenet or dinov2_small. Or a name on the Hugging Face
            hub or a folder, with a ViT, DINOv2, DINOv3, CLIP or SigLIP model in the layout of
            Transformers, timm or OpenCLIP. Such a model is downloaded now, to read its shape.
        revision: The hub's commit. By default it is the main branch.

    >>> from attnjax import nn
    >>> nn.backbone("resnet50").widths
    (256, 512, 1024, 2048)
    """
    name = os.fspath(name)
    if name in REGISTRY:
        return REGISTRY[name].clone(revision=revision)
    if sources.is_local(name) and not os.path.exists(os.path.expanduser(name)):
        raise InputError(
            f"The backbone {name!r} is unknown. Choose from {', '.join(REGISTRY)}, or give the "
            "hub name or the folder of a vision transformer."
        )
    return described(sources.Source(name, revision))
