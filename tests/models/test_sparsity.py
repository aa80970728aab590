import pytest
import torch

from wildfo.models import head, sparsity
from wildfo.models.network import build_network, size_of

IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("name", ["yolov8n", "wildasm", "aps", "yolov10n"])
def test_removing_dead_channels_changes_nothing(lively, name):
    network = lively(name)
    layers = sparsity.prunable_layers(network)
    for block in layers:
        dead = torch.randperm(block.bn.num_features)[:16]
        block.bn.weight.data[dead] = block.bn.bias.data[dead] = 0
    cut, dead_count = sparsity.cut(network, "group", 0.0)

    assert dead_count == 16 * len(layers)
    assert [b.conv.out_channels for b in sparsity.prunable_layers(cut)] == [b.conv.out_channels - 16 for b in layers]
    torch.testing.assert_close(cut(IMAGES)[0], network(IMAGES)[0], atol=1e-3, rtol=1e-4)
    build_network(cut.yaml, 4).load_state_dict(cut.state_dict())


def test_a_constant_channel_is_folded_into_the_output(lively):
    branch, maps = lively("yolov8n").model[-1].cv3[0], torch.randn(1, 64, 5, 6)
    branch[1].bn.weight.data[40:] = 0
    before = branch(maps)
    head.keep_channels(branch, [torch.arange(64), torch.arange(40)])
    torch.testing.assert_close(branch(maps), before)


@pytest.mark.parametrize("penalty", ["group", "paper", "magnitude"])
def test_the_default_share_takes_15_percent_of_yolov8n(lively, penalty):
    network = lively("yolov8n")
    cut, _ = sparsity.cut(network, penalty, 0.7)
    assert 0.15 < 1 - size_of(cut).params / size_of(network).params < 0.19
    assert all(width >= 8 and width % 8 == 0 for widths in cut.yaml["head_widths"].values() for width in widths)


def test_no_layer_vanishes(lively):
    cut, _ = sparsity.cut(lively("aps-narrow"), "group", 0.99)
    assert {width for widths in cut.yaml["head_widths"].values() for width in widths} == {8}


def test_the_group_step_shortens_each_pair_and_stops_at_zero(lively):
    block = sparsity.prunable_layers(lively("aps-narrow"))[0]
    block.bn.weight.data[:2], block.bn.bias.data[:2] = torch.tensor([3.0, 0.3]), torch.tensor([-4.0, 0.4])
    sparsity.shrink([block], "group", 1.0)
    assert block.bn.weight[:2].tolist() == pytest.approx([2.4, 0])
    assert block.bn.bias[:2].tolist() == pytest.approx([-3.2, 0])


def test_the_papers_step_is_l1_over_the_filters_size(lively):
    block = sparsity.prunable_layers(lively("aps-narrow"))[0]
    before = block.conv.weight.detach().clone()
    sparsity.shrink([block], "paper", 0.01 * before[0].numel())
    torch.testing.assert_close(block.conv.weight.data, before.sign() * (before.abs() - 0.01).clamp(min=0))
