"""PyTorch twins of TALA-Net, guided VGG-19 and guided ResNet-18.

They are written the way PyTorch users write these networks, from the papers and not from our
Flax code, so that agreeing with them checks the models. Backbones carry timm's parameter names.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from attnjax.nn.backbones import resnet, vgg

Outputs = tuple[list[Tensor], list[Tensor]]  # Logits by branch, and attention maps.


def normalize(images: Tensor) -> Tensor:
    """uint8 NCHW to ImageNet's scale."""
    mean = images.new_tensor([0.485, 0.456, 0.406], dtype=torch.float32)[:, None, None]
    std = images.new_tensor([0.229, 0.224, 0.225], dtype=torch.float32)[:, None, None]
    return (images / 255 - mean) / std


def loss(outputs: Outputs, labels: Tensor, masks: Tensor, map_weight: float) -> Tensor:
    logits, maps = outputs
    total = sum(functional.cross_entropy(branch, labels) for branch in logits)
    for attention in maps if map_weight else ():
        target = functional.adaptive_avg_pool2d(masks.to(attention.dtype), attention.shape[1:])
        peak = target.amax((1, 2), keepdim=True)
        scaled = attention / attention.amax((1, 2), keepdim=True)
        errors = (target / peak.clamp_min(1e-12) - scaled).square().mean((1, 2))
        boxed = peak.flatten() > 0
        total = total + map_weight * (errors * boxed).sum() / boxed.sum().clamp_min(1)
    return total


class VGG19(nn.Module):
    """Without conv 16, which the paper's linear score never reads, unless `layers` asks for it."""

    def __init__(self, layers: tuple[int, ...] = (12, 15)) -> None:
        super().__init__()
        modules: list[nn.Module] = []
        self.taps, inputs, number = [], 3, 0
        for width, count in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
            for _ in range(count):
                modules += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
                inputs, number = width, number + 1
                if number in layers:
                    self.taps.append(len(modules) - 1)
            modules.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*modules[: self.taps[-1] + 1])
        self.features[:25].requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        taps = []
        for index, module in enumerate(self.features):
            x = module(x)
            if index in self.taps:
                taps.append(x)
        return taps


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, outputs, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        for number, shape in enumerate(shapes, start=1):
            self.add_module(f"conv{number}", nn.Conv2d(*shape, shape[2] // 2, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(shape[1]))
        self.bottleneck = bottleneck
        self.downsample = nn.Sequential()
        if stride > 1 or inputs != outputs:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.bottleneck:
            y = self.bn3(self.conv3(y.relu_()))
        return (y + self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, blocks: tuple[int, ...] = (2, 2, 2, 2), bottleneck: bool = False) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        inputs = 64
        for stage, (width, count) in enumerate(zip((64, 128, 256, 512), blocks, strict=True)):
            layer = nn.Sequential()
            for block in range(count):
                layer.append(_Residual(inputs, width, 2 if stage and not block else 1, bottleneck))
                inputs = 4 * width if bottleneck else width
            self.add_module(f"layer{stage + 1}", layer)
        for frozen in (self.conv1, self.bn1, self.layer1, self.layer2):
            frozen.requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        third = self.layer3(self.layer2(self.layer1(x)))
        return [third, self.layer4(third)]


class Guided(nn.Module):
    def __init__(self, backbone: nn.Module, widths: dict[str, int], classes: int) -> None:
        super().__init__()
        self.backbone, self.names = backbone, [f"{name}_score" for name in widths]
        for name, width in zip(self.names, widths.values(), strict=True):
            self.register_parameter(name, nn.Parameter(torch.zeros(width)))
        self.classifier = nn.Linear(sum(widths.values()), classes)

    def forward(self, x: Tensor) -> Outputs:
        pooled, maps = [], []
        for features, name in zip(self.backbone(x), self.names, strict=True):
            local = features.flatten(2).transpose(1, 2)
            attention = (local @ getattr(self, name)).softmax(1)
            pooled.append((attention[:, None] @ local)[:, 0])
            maps.append(attention.unflatten(1, features.shape[2:]))
        return [self.classifier(torch.cat(pooled, 1))], maps


class _DenseLayer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, 48, 1, bias=False)
        self.norm2, self.conv2 = nn.BatchNorm2d(48), nn.Conv2d(48, 12, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv1(self.norm1(x).relu_())
        return torch.cat([x, self.conv2(self.norm2(y).relu_())], 1)


class _Transition(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.norm, self.conv = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, inputs // 2, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Pooling first gives the same result for less work, so the twin gets that saving too.
        return self.conv(functional.avg_pool2d(self.norm(x).relu_(), 2))


def _dense_block(inputs: int, layers: int) -> nn.Sequential:
    block = nn.Sequential()
    for index in range(layers):
        block.add_module(f"layer{index + 1}", _DenseLayer(inputs + 12 * index))
    return block


def _dense_tail(widths: tuple[int, int, int]) -> nn.ModuleDict:
    """Transitions from the given widths, blocks 2 to 4, and the last norm."""
    tail = nn.ModuleDict()
    for number, (width, layers) in enumerate(zip(widths, (8, 12, 8), strict=True), start=1):
        tail[f"transition{number}"] = _Transition(width)
        tail[f"block{number + 1}"] = _dense_block(width // 2, layers)
    tail["last"] = nn.BatchNorm2d(widths[2] // 2 + 96)
    return tail


def _third_order(features: Tensor) -> Tensor:
    x = features.flatten(2).transpose(1, 2)
    centred = x - x.mean(2, keepdim=True)
    affinity = (centred @ centred.transpose(1, 2) / x.shape[2]).softmax(2)
    response = (affinity @ x.mean(2, keepdim=True))[..., 0]
    response = response - response.amin(1, keepdim=True)
    response = response / response.amax(1, keepdim=True).clamp_min(1e-12)
    return response.unflatten(1, features.shape[2:])


def _grid(marginal: Tensor) -> Tensor:
    reach = marginal.shape[-1] - 1
    steps = (
        torch.arange(-reach, 2 * reach + 1, dtype=marginal.dtype, device=marginal.device) / reach
    )
    kernel = torch.exp(-0.5 * (steps[: 2 * reach + 1] / 0.125) ** 2)[None, None]
    mass = functional.pad(marginal + 0.05, (reach, reach), mode="reflect")
    return (functional.conv1d(mass * steps, kernel) / functional.conv1d(mass, kernel))[:, 0]


def _amplify(features: Tensor, attention: Tensor) -> Tensor:
    attention = functional.interpolate(attention[:, None], features.shape[2:], mode="bilinear")
    rows, columns = _grid(attention.amax(3)), _grid(attention.amax(2))
    grid = torch.stack(torch.broadcast_tensors(columns[:, None], rows[:, :, None]), -1)
    weighted = features * (1 + attention)
    return functional.grid_sample(weighted, 2 * grid - 1, padding_mode="border", align_corners=True)


class Tala(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.backbone, self.aware = _dense_tail((72, 132, 210)), _dense_tail((72, 264, 486))
        self.backbone["stem"] = nn.Conv2d(3, 24, 3, padding=1, bias=False)
        self.backbone["block1"] = _dense_block(24, 4)
        self.classifier, self.aware_classifier = nn.Linear(201, classes), nn.Linear(339, classes)

    def forward(self, x: Tensor) -> Outputs:
        first, second = self.backbone, self.aware
        blocks = [first["block1"](functional.max_pool2d(first["stem"](x), 2))]
        for n in (1, 2, 3):
            blocks.append(first[f"block{n + 1}"](first[f"transition{n}"](blocks[-1])))
        top = first["last"](blocks.pop()).relu_()
        with torch.autocast(x.device.type, enabled=False):
            attention = _third_order(top.to(x.dtype))
            amplified = [_amplify(block.to(x.dtype), attention) for block in blocks]
        stream = amplified[0]
        for n in (1, 2, 3):
            stream = stream if n == 1 else torch.cat([stream, amplified[n - 1]], 1)
            stream = second[f"block{n + 1}"](second[f"transition{n}"](stream))
        zoomed = second["last"](stream).relu_()
        logits = [self.classifier(top.mean((2, 3))), self.aware_classifier(zoomed.mean((2, 3)))]
        return logits, [attention]


def twin(recipe: str, classes: int) -> nn.Module:
    if recipe == "tala":
        return Tala(classes)
    if recipe == "guided":
        return Guided(VGG19(), {"conv12": 512, "conv15": 512}, classes)
    return Guided(ResNet(), {"stage3": 256, "stage4": 512}, classes)


def as_torch(params: dict[tuple[str, ...], Any], recipe: str) -> dict[str, Tensor]:
    """Our flattened parameters, or their gradients, under the twin's names and layouts."""
    converted = {}
    for path, value in params.items():
        if path[0] == "backbone" and recipe != "tala":
            family = vgg if recipe == "guided" else resnet
            name = f"backbone.{family.torch_name(path[1:])}"
        else:
            name = ".".join("weight" if key in ("kernel", "scale") else key for key in path)
        order = (3, 2, 0, 1) if value.ndim == 4 else None
        converted[name] = torch.tensor(np.transpose(np.asarray(value), order).copy())
    return converted
