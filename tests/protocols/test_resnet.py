import torch
from torch.nn.functional import batch_norm, conv2d, leaky_relu, max_pool2d

from everken.nets.backbones import build_backbone, feature_count


def test_it_has_the_usual_size():
    with torch.device("meta"):
        network = build_backbone({"name": "resnet12", "channels": 3})
        assert feature_count(network, 3, 84) == 640
    assert sum(weights.numel() for weights in network.parameters()) == 12_424_320


def test_it_equals_the_usual_order_of_layers():
    network = build_backbone({"name": "resnet12", "channels": 1, "widths": [3, 4, 5, 6]}).double()
    x = images = torch.randn(4, 1, 21, 21, generator=torch.Generator().manual_seed(0)).double()

    def layer(x, module):
        x = conv2d(x, module[0].weight, padding="same")
        return batch_norm(x, None, None, module[1].weight, module[1].bias, training=True)

    for block in network.blocks:
        inner = leaky_relu(layer(leaky_relu(layer(x, block.body[0]), 0.1), block.body[2]), 0.1)
        x = max_pool2d(leaky_relu(layer(inner, block.body[4]) + layer(x, block.shortcut), 0.1), 2)
    assert torch.allclose(network(images), x.mean(dim=(2, 3)))
