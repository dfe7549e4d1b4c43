"""A random checkpoint in CheSS's layout, and ResNet-50 written out as a reference."""

import torch
from torch.nn import functional

BLOCKS = [(stage, block) for stage, n in enumerate((3, 4, 6, 3), 1) for block in range(n)]


def random_weights(channels=1):
    rng, weights = torch.Generator().manual_seed(0), {}

    def add(convolution, norm, inputs, outputs, side):
        shape = (outputs, inputs, side, side)
        weights[f"{convolution}.weight"] = torch.randn(shape, generator=rng) / side / inputs**0.5
        for name, low in (
            ("weight", 0.5),
            ("running_var", 0.5),
            ("bias", -0.4),
            ("running_mean", -0.5),
        ):
            weights[f"{norm}.{name}"] = torch.rand(outputs, generator=rng) + low
        weights[f"{norm}.num_batches_tracked"] = torch.tensor(1)

    add("conv1", "bn1", channels, 64, 7)
    inputs = 64
    for stage, block in BLOCKS:
        name, width = f"layer{stage}.{block}", 32 * 2**stage
        for n, shape in enumerate(
            [(inputs, width, 1), (width, width, 3), (width, width * 4, 1)], 1
        ):
            add(f"{name}.conv{n}", f"{name}.bn{n}", *shape)
        if block == 0:
            add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, width * 4, 1)
        inputs = width * 4
    return weights


def write_checkpoint(path, weights):
    state = {f"module.encoder_q.{key}": value for key, value in weights.items()}
    state["module.encoder_q.fc.0.weight"] = torch.zeros(2, 2048)
    state["module.encoder_k.conv1.weight"] = torch.zeros(64, 1, 7, 7)
    state["module.queue"] = torch.zeros(128, 4)
    torch.save({"epoch": 1, "arch": "resnet50", "state_dict": state}, path)
    return path


def reference_features(weights, x):
    def layer(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, block in BLOCKS:
        name, stride = f"layer{stage}.{block}", 2 if block == 0 and stage > 1 else 1
        y = layer(x, f"{name}.conv1", f"{name}.bn1").relu()
        y = layer(y, f"{name}.conv2", f"{name}.bn2", stride).relu()
        y = layer(y, f"{name}.conv3", f"{name}.bn3")
        if block == 0:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3))
