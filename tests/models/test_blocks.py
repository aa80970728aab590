"""Each block against its formula, written here with loops and plain convolutions."""

import itertools
import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from wildfo.models.blocks import MHSA, ACmix, GSConv, PConv, VoVGSCSPC, WConcat
from wildfo.models.layout import compose
from wildfo.models.network import build_network
from wildfo.models.variants import VARIANTS

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def shaken(block):
    for tensor in block.parameters():
        tensor.normal_(0, 0.4)
    for module in block.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_()
            module.running_var.uniform_(0.5, 2)
    return block.eval()


def same(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


def pointwise(conv, x):
    return torch.einsum("oc,chw->ohw", conv.weight[:, :, 0, 0], x) + conv.bias[:, None, None]


def conv_bn(block, x, *, kernel, stride=1, depthwise=False, silu=True):
    assert block.conv.weight.shape[2:] == (kernel, kernel)
    y = functional.conv2d(x, block.conv.weight, None, stride, kernel // 2, groups=x.shape[1] if depthwise else 1)
    bn = block.bn
    mean, variance, scale, shift = (t[:, None, None] for t in (bn.running_mean, bn.running_var, bn.weight, bn.bias))
    y = (y - mean) / (variance + bn.eps).sqrt() * scale + shift
    return y * y.sigmoid() if silu else y


def gsconv(block, x, kernel, stride=1, silu=True):
    u = conv_bn(block.dense, x, kernel=kernel, stride=stride, silu=silu)
    both = torch.cat([u, conv_bn(block.depthwise, u, kernel=5, depthwise=True, silu=silu)], 1)
    return both[:, sorted(range(both.shape[1]), key=lambda channel: channel % 2)]


def test_weighted_concatenation():
    block, maps = WConcat(3), [torch.randn(2, channels, 3, 4) for channels in (2, 5, 3)]
    assert block.w.tolist() == [1, 1, 1]
    block.w.copy_(torch.tensor([2.0, -0.5, 1.0]))
    same(block(maps), torch.cat([maps[0] * 2, maps[1] * -0.5, maps[2]], 1) / 2.51)


@pytest.mark.parametrize("residual", [False, True])
def test_self_attention(residual):
    block, x = shaken(MHSA(16, residual=residual)), torch.randn(2, 16, 3, 5)
    for image, actual in zip(x, block(x), strict=True):
        q, k, v = (pointwise(conv, image).flatten(1).T for conv in (block.q, block.k, block.v))
        heads = [slice(start, start + 4) for start in range(0, 16, 4)]
        y = torch.cat([(q[:, h] @ k[:, h].T / math.sqrt(4)).softmax(1) @ v[:, h] for h in heads], 1)
        same(actual, y.T.reshape(16, 3, 5) + residual * image)


def test_residual_attention_starts_as_the_identity():
    x = torch.randn(1, 16, 3, 5)
    assert torch.equal(MHSA(16, residual=True)(x), x)


@pytest.mark.parametrize(("height", "width"), [(8, 9), (1, 5), (3, 2)])
def test_acmix(height, width):
    block, batch, depth = shaken(ACmix(8)), torch.randn(2, 8, height, width), 2
    q, k, v = (pointwise(conv, batch[1]).view(4, depth, height, width) for conv in (block.q, block.k, block.v))
    xs, ys = torch.linspace(-1, 1, width).expand(height, -1), torch.linspace(-1, 1, height)[:, None].expand(-1, width)
    p = pointwise(block.position, torch.stack([xs, ys]))

    attention = torch.zeros(4, depth, height, width)
    for head, y, x in itertools.product(range(4), range(height), range(width)):
        window = itertools.product(range(y - 3, y + 4), range(x - 3, x + 4))
        rows, columns = zip(*((min(max(j, 0), height - 1), min(max(i, 0), width - 1)) for j, i in window), strict=True)
        keys = k[head][:, rows, columns] + p[:, y, x, None] - p[:, rows, columns]
        weights = (q[head, :, y, x] @ keys / math.sqrt(depth)).softmax(0)
        attention[head, :, y, x] = v[head][:, rows, columns] @ weights

    groups = []
    for index in range(depth):
        nine = torch.einsum("tm,mhw->thw", block.mix.weight[:, :, 0, 0], torch.cat([q, k, v])[:, index])
        groups.append(functional.conv2d(nine, block.shift.weight[4 * index : 4 * index + 4], padding=1))
    same(block(batch)[1], block.alpha * attention.flatten(0, 1) + block.beta * torch.cat(groups))


def test_acmix_starts_with_shifts_and_equal_shares():
    block = ACmix(128)
    assert sum(parameter.numel() for parameter in block.parameters()) == 60_110
    assert (block.alpha.item(), block.beta.item()) == (0.5, 0.5)
    assert torch.equal(block.shift.weight.flatten(2), torch.eye(9).expand(128, 9, 9))


def test_partial_convolution():
    block, x = PConv(16), torch.randn(2, 16, 4, 5)
    assert [tuple(parameter.shape) for parameter in block.parameters()] == [(4, 4, 3, 3)]
    same(block(x)[:, :4], functional.conv2d(x[:, :4], block.conv.weight, padding=1))
    assert torch.equal(block(x)[:, 4:], x[:, 4:])


def test_a_partial_bottleneck_is_two_partial_convolutions_and_a_shortcut():
    bottleneck, x = build_network(compose(VARIANTS["aps"]), 4).model[6].m[0].m[1], torch.randn(1, 32, 4, 5)
    first = functional.conv2d(x[:, :8], bottleneck.cv1.conv.weight, padding=1)
    same(bottleneck(x), x + torch.cat([functional.conv2d(first, bottleneck.cv2.conv.weight, padding=1), x[:, 8:]], 1))


def test_gsconv():
    block, x = shaken(GSConv(6, 12, 3, 2)), torch.randn(2, 6, 7, 10)
    same(block(x), gsconv(block, x, 3, 2))


def test_vovgscspc():
    block, x = shaken(VoVGSCSPC(12, 16)), torch.randn(2, 12, 5, 6)
    m = conv_bn(block.main, x, kernel=1)
    g = gsconv(block.expand, gsconv(block.squeeze, m, 1), 3, silu=False)
    r = g + conv_bn(block.shortcut, m, kernel=1, depthwise=True, silu=False)
    same(block(x), conv_bn(block.out, torch.cat([conv_bn(block.side, x, kernel=1), r], 1), kernel=1))
