"""The blocks that YOLO-WildASM and YOLO11-APS add to Ultralytics' networks.

Checkpoints pickle these classes by import path and restore their attributes by name, so neither may ever change.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import Conv

__all__ = ["MHSA", "ACmix", "GSConv", "PConv", "VoVGSCSPC", "WConcat"]

FUSION_EPSILON = 0.01
# Added to the attention scores outside a window. Finite, because some runtimes turn infinity into NaN in half floats.
OUTSIDE_WINDOW = -3e4


class WConcat(nn.Module):
    """WildASM's BiFPN fusion: concatenate the inputs, each scaled by its normalised learnable weight."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.ones(inputs))

    def shares(self) -> Tensor:
        return self.w / (self.w.sum() + FUSION_EPSILON)

    def forward(self, maps: list[Tensor]) -> Tensor:
        shares = self.shares()
        return torch.cat([shares[i] * x for i, x in enumerate(maps)], 1)


class MHSA(nn.Module):
    """WildASM's multi-head self-attention over all positions of a map, without output projection or position code.

    The paper's form has no residual, and a fresh one averages the map away. The residual form starts as the identity,
    so it can be put into a trained network.
    """

    def __init__(self, c: int, heads: int = 4, residual: bool = False) -> None:
        super().__init__()
        self.heads, self.residual = heads, residual
        self.q, self.k, self.v = (nn.Conv2d(c, c, 1) for _ in range(3))
        if residual:
            for parameter in self.v.parameters():
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        y = _attend(self.q(x), self.k(x), self.v(x), self.heads)
        return x + y if self.residual else y


class ACmix(nn.Module):
    """Windowed self-attention and a convolution that share their projections (Pan et al., arXiv:2111.14556).

    The window is padded by replication, since the original's reflection fails on maps of three cells or fewer.
    """

    def __init__(self, c: int, heads: int = 4, window: int = 7, kernel: int = 3) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        depth, cells = c // heads, kernel * kernel
        self.q, self.k, self.v = (nn.Conv2d(c, c, 1) for _ in range(3))
        self.position = nn.Conv2d(2, depth, 1)
        self.mix = nn.Conv2d(3 * heads, cells, 1, bias=False)
        self.shift = nn.Conv2d(cells * depth, c, kernel, padding=kernel // 2, groups=depth, bias=False)
        self.shift.weight.data.copy_(torch.eye(cells).view(cells, kernel, kernel))
        self.alpha, self.beta = nn.Parameter(torch.full((1,), 0.5)), nn.Parameter(torch.full((1,), 0.5))

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        q, k, v = self.q(x), self.k(x), self.v(x)
        rows, columns = torch.arange(height, device=x.device), torch.arange(width, device=x.device)

        grid = torch.stack(torch.meshgrid(_centred(columns), _centred(rows), indexing="xy"))
        position = self.position(grid[None].to(x.dtype)).repeat(1, self.heads, 1, 1)
        # One masked attention over the whole map is several times faster than gathering 49 neighbours per position.
        bias = self._window_bias(rows)[:, None, :, None] + self._window_bias(columns)[None, :, None, :]
        # The query's own position code is the same for all its keys, so it drops out of the softmax.
        attention = _attend(q, k - position, v, self.heads, bias.reshape(height * width, -1).to(q.dtype))

        stacked = torch.cat((q, k, v), 1).reshape(batch, 3 * self.heads, -1, height * width)
        convolution = self.shift(self.mix(stacked).transpose(1, 2).reshape(batch, -1, height, width))
        return self.alpha * attention + self.beta * convolution

    def _window_bias(self, cells: Tensor) -> Tensor:
        """Log of how often each cell of one axis lies in each cell's window. Replicated border cells count again."""
        offsets = torch.arange(self.window, device=cells.device) - self.window // 2
        seen = torch.minimum((cells[:, None] + offsets).clamp(min=0), cells[-1])
        count = (seen[:, :, None] == cells).float().sum(1)
        return torch.where(count > 0, count.clamp(min=1).log(), OUTSIDE_WINDOW)


class PConv(nn.Module):
    """FasterNet's partial convolution (Chen et al., arXiv:2303.03667): 3x3 on the first quarter of the channels."""

    def __init__(self, c: int) -> None:
        super().__init__()
        self.sizes = (c // 4, c - c // 4)
        self.conv = nn.Conv2d(c // 4, c // 4, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        first, rest = x.split(self.sizes, 1)
        return torch.cat((self.conv(first), rest), 1)


class GSConv(nn.Module):
    """Slim-neck's convolution (Li et al., arXiv:2206.02424): half dense, half depthwise, even channels before odd."""

    def __init__(self, c1: int, c2: int, k: int = 1, s: int = 1, act: bool = True) -> None:
        super().__init__()
        self.dense = Conv(c1, c2 // 2, k, s, act=act)
        self.depthwise = Conv(c2 // 2, c2 // 2, 5, g=c2 // 2, act=act)

    def forward(self, x: Tensor) -> Tensor:
        u = self.dense(x)
        # As a 1x1 convolution the shuffle stays in a runtime's own memory layout. Slicing cost a tenth of APS's time.
        channels = torch.eye(2 * self.dense.conv.out_channels, dtype=u.dtype, device=u.device)
        shuffle = torch.cat((channels[0::2], channels[1::2]))[:, :, None, None]
        return functional.conv2d(torch.cat((u, self.depthwise(u)), 1), shuffle)


class VoVGSCSPC(nn.Module):
    """Slim-neck's cross-stage block: two GSConvs with a depthwise shortcut, beside a plain path."""

    def __init__(self, c1: int, c2: int) -> None:
        super().__init__()
        c = c2 // 2
        self.main, self.side = Conv(c1, c), Conv(c1, c)
        self.squeeze, self.expand = GSConv(c, c // 2), GSConv(c // 2, c, 3, act=False)
        self.shortcut = Conv(c, c, g=c, act=False)
        self.out = Conv(2 * c, c2)

    def forward(self, x: Tensor) -> Tensor:
        m = self.main(x)
        return self.out(torch.cat((self.side(x), self.expand(self.squeeze(m)) + self.shortcut(m)), 1))


def _attend(q: Tensor, k: Tensor, v: Tensor, heads: int, bias: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention among the positions of maps whose channels are consecutive heads."""
    batch, c, height, width = q.shape
    q, k, v = (x.reshape(batch, heads, c // heads, height * width).transpose(2, 3) for x in (q, k, v))
    y = functional.scaled_dot_product_attention(q, k, v, attn_mask=bias)
    return y.transpose(2, 3).reshape(batch, c, height, width)


def _centred(cells: Tensor) -> Tensor:
    """Cell numbers as coordinates from -1 to 1, by operations that keep an exported graph's size free."""
    return 2 * cells.float() / cells[-1].float().clamp(min=1) - 1


torch.serialization.add_safe_globals([ACmix, GSConv, MHSA, PConv, VoVGSCSPC, WConcat])
