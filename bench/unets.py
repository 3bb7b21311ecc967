"""Two U-Nets, which the exporter's libraries lack.

diffusers has the second, but optimum's environment would inherit it and then fail to import.
"""

import itertools
from typing import Any

import torch
import torchvision
from torch import nn
from torch.nn import functional

_GROUPS = 32
_HEAD_SIZE = 32
_TIME_FEATURES = 256
TEXT_FEATURES = 512


class SegmentationUNet(nn.Module):  # type: ignore[misc]
    """Ronneberger's U-Net at a quarter of the width, padded and with batch normalization."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 128, 256)
        rising = widths[-2::-1]
        self.down = nn.ModuleList(itertools.starmap(self._stage, itertools.pairwise((3, *widths))))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, stride=2) for n in rising)
        self.up = nn.ModuleList(self._stage(2 * n, n) for n in rising)
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def _stage(inputs: int, outputs: int) -> Any:
        layer = torchvision.ops.Conv2dNormActivation
        return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))

    def forward(self, image: Any) -> Any:
        maps = [self.down[0](image)]
        for stage in self.down[1:]:
            maps.append(stage(functional.max_pool2d(maps[-1], 2)))
        x = maps.pop()
        for enlarge, stage in zip(self.enlarge, self.up, strict=True):
            x = stage(torch.cat([maps.pop(), enlarge(x)], dim=1))
        return self.head(x)


def _normalized_convolution(inputs: int, outputs: int) -> Any:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
    return nn.Sequential(nn.GroupNorm(_GROUPS, inputs), nn.SiLU(), convolution)


class _Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, context_width: int) -> None:
        super().__init__()
        self.heads = (width // _HEAD_SIZE, _HEAD_SIZE)
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(context_width, width, bias=False)
        self.value = nn.Linear(context_width, width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Any, context: Any = None) -> Any:
        x = self.norm(tokens)
        context = x if context is None else context
        parts = (self.query(x), self.key(context), self.value(context))
        heads = (part.unflatten(2, self.heads).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(*heads)
        return tokens + self.out(mixed.transpose(1, 2).flatten(2))


class _DenoisingBlock(nn.Module):  # type: ignore[misc]
    """A residual block that knows the time, then a transformer layer that reads the text."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first = _normalized_convolution(inputs, width)
        self.time = nn.Linear(_TIME_FEATURES, width)
        self.second = _normalized_convolution(width, width)
        self.shortcut = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)
        self.enter = nn.Sequential(nn.GroupNorm(_GROUPS, width), nn.Conv2d(width, width, 1))
        self.self_attention = _Attention(width, width)
        self.cross_attention = _Attention(width, TEXT_FEATURES)
        self.widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.narrow = nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, x: Any, time: Any, text: Any) -> Any:
        x = self.shortcut(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])
        tokens = self.enter(x).flatten(2).transpose(1, 2)
        tokens = self.cross_attention(self.self_attention(tokens), text)
        value, gate = self.widen(tokens).chunk(2, dim=2)
        tokens = tokens + self.narrow(value * functional.gelu(gate))
        return x + self.leave(tokens.transpose(1, 2).reshape(x.shape))


class DiffusionUNet(nn.Module):  # type: ignore[misc]
    """A denoiser with the layers of Stable Diffusion's, at a fifth of the width and less deep."""

    def __init__(self) -> None:
        super().__init__()
        self.frequencies = torch.logspace(0, -4, 32)
        self.embed_time = nn.Sequential(
            nn.Linear(64, _TIME_FEATURES),
            nn.SiLU(),
            nn.Linear(_TIME_FEATURES, _TIME_FEATURES),
            nn.SiLU(),
        )
        self.stem = nn.Conv2d(4, 64, 3, padding=1)
        self.down = nn.ModuleList([_DenoisingBlock(64, 64), _DenoisingBlock(64, 128)])
        self.shrink = nn.ModuleList(nn.Conv2d(n, n, 3, stride=2, padding=1) for n in (64, 128))
        self.middle = nn.ModuleList([_DenoisingBlock(128, 256), _DenoisingBlock(256, 256)])
        self.enlarge = nn.ModuleList(
            nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(n, n, 3, padding=1))
            for n in (256, 128)
        )
        self.up = nn.ModuleList(_DenoisingBlock(3 * n, n) for n in (128, 64))
        self.head = _normalized_convolution(64, 4)

    def forward(self, sample: Any, timestep: Any, text: Any) -> Any:
        angles = timestep[:, None] * self.frequencies
        time = self.embed_time(torch.cat([angles.cos(), angles.sin()], dim=1))
        x, maps = self.stem(sample), []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            maps.append(block(x, time, text))
            x = shrink(maps[-1])
        for block in self.middle:
            x = block(x, time, text)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([enlarge(x), maps.pop()], dim=1), time, text)
        return self.head(x)
