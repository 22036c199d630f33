"""Both papers as Flax modules, with their objective and one sharded train step."""

from attnjax.nn.backbones import backbone
from attnjax.nn.backbones.densenet import DenseNet
from attnjax.nn.backbones.resnet import ResNet
from attnjax.nn.backbones.vgg import VGG
from attnjax.nn.backbones.vit import VisionTransformer
from attnjax.nn.classifier import Outputs
from attnjax.nn.guided_attention import GuidedAttention, SoftAttention
from attnjax.nn.objective import Batch, losses
from attnjax.nn.step import State, initial_state, make_step
from attnjax.nn.tala import Amplification, TalaNet, ThirdOrderAttention
from attnjax.nn.weights import pretrained

__all__ = [
    "VGG",
    "Amplification",
    "Batch",
    "DenseNet",
    "GuidedAttention",
    "Outputs",
    "ResNet",
    "SoftAttention",
    "State",
    "TalaNet",
    "ThirdOrderAttention",
    "VisionTransformer",
    "backbone",
    "initial_state",
    "losses",
    "make_step",
    "pretrained",
]
