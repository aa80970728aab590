import pytest
import torch
from torch import nn

from wildfo.models.layout import compose
from wildfo.models.network import build_network
from wildfo.models.variants import find_variant

NAMES = ("boar", "crane", "deer", "fox")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def lively():
    """Build a variant whose outputs depend on every layer. In a fresh one, the signal fades to the head's biases."""

    def build(name, names=NAMES, **options):
        network = build_network(compose(find_variant(name), **options), len(names))
        network.names, network.args = dict(enumerate(names)), {"imgsz": 96}
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
                nn.init.uniform_(module.weight, 0.2, 0.6)
                nn.init.uniform_(module.bias, 0.0, 1.0)
        with torch.no_grad():
            network.train()(torch.rand(4, 3, 96, 96))
        return network.eval()

    return build
