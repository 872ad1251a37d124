"""With a dynamic batch, no common operator stops the passes for the calls that follow it."""

import pytest
import torch
import torch.nn.functional as F
from helpers import export, rewrite, run
from lossy import assert_near, dtypes
from modules import net
from torch import nn, randn
from torch.export import Dim


def rows(x):
    return x.flatten(2)


def volume(x):
    return x[:, :, None].repeat(1, 1, 2, 1, 1)


def first(result):
    return result[0] if isinstance(result, tuple) else result


def on(prepare, layer):
    return net(lambda m, x: first(m.layer(prepare(x))), layer=layer)


# Each takes images of 4 x 4 x 4.
STEMS = {
    "conv_transpose": nn.ConvTranspose2d(4, 4, 3, padding=1),
    "instance_norm": nn.InstanceNorm2d(4),
    "prelu": nn.PReLU(),
    "unfold": lambda x: F.unfold(x, 2, stride=2),
    "grid_sample": lambda x: F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False),
    "median": lambda x: x.median(1).values,
}
MORE_STEMS = {
    "conv_transpose1d": on(rows, nn.ConvTranspose1d(4, 4, 2, 2)),
    "conv_transpose3d": on(volume, nn.ConvTranspose3d(4, 4, 1)),
    "conv with reflection": nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"),
    "conv with circular padding": nn.Conv2d(4, 4, 3, padding=1, padding_mode="circular"),
    "conv with same padding": nn.Conv2d(4, 4, 3, padding="same"),
    "batch_norm": nn.BatchNorm2d(4),
    "tracking instance_norm": nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
    "group_norm": nn.GroupNorm(2, 4),
    "local_response_norm": nn.LocalResponseNorm(2),
    "rms_norm": nn.RMSNorm(4),
    "normalize": F.normalize,
    "max_pool": nn.MaxPool2d(2),
    "max_pool with ceil_mode": nn.MaxPool2d(3, 2, ceil_mode=True),
    "max_pool1d": on(rows, nn.MaxPool1d(2)),
    "max_pool3d": on(volume, nn.MaxPool3d(2)),
    "avg_pool": nn.AvgPool2d(2),
    "avg_pool1d": on(rows, nn.AvgPool1d(2)),
    "avg_pool3d": on(volume, nn.AvgPool3d(2)),
    "lp_pool": nn.LPPool2d(2, 2),
    "adaptive_max_pool": nn.AdaptiveMaxPool2d(2),
    "adaptive_avg_pool1d": on(rows, nn.AdaptiveAvgPool1d(4)),
    "max_unpool": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    "nearest": nn.Upsample(scale_factor=2),
    "bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
    "bicubic": nn.Upsample(size=6, mode="bicubic"),
    "antialias": lambda x: F.interpolate(x, 2, mode="bilinear", antialias=True),
    "linear resize": on(rows, nn.Upsample(scale_factor=2, mode="linear")),
    "pixel_shuffle": nn.PixelShuffle(2),
    "pixel_unshuffle": nn.PixelUnshuffle(2),
    "channel_shuffle": nn.ChannelShuffle(2),
    "replication_pad": nn.ReplicationPad2d(1),
    "fold": lambda x: F.fold(F.unfold(x, 2), 4, 2),
    "windows": lambda x: x.unfold(2, 2, 1),
    "affine_grid": lambda x: F.affine_grid(x[:, 0, :2, :3], (x.shape[0], 1, 4, 4), False),
    "lstm": on(rows, nn.LSTM(16, 4, batch_first=True)),
    "gru": on(rows, nn.GRU(16, 4, batch_first=True)),
    "rnn": on(rows, nn.RNN(16, 4, batch_first=True)),
    "gru_cell": on(lambda x: x.flatten(1), nn.GRUCell(64, 16)),
    "transformer": on(rows, nn.TransformerEncoderLayer(16, 2, 8, batch_first=True)),
    "glu": nn.GLU(),
    "log_sigmoid": nn.LogSigmoid(),
    "softplus": nn.Softplus(),
    "rrelu": nn.RReLU(),
    "dropout2d": nn.Dropout2d(),
    "einsum": lambda x: torch.einsum("bcij,bcjk->bcik", x, x),
    "cdist": lambda x: torch.cdist(rows(x), rows(x) * 2),
    "cosine_similarity": lambda x: F.cosine_similarity(x, x + 1),
    "std": lambda x: x.std(1),
    "max": lambda x: x.max(1).values,
    "logsumexp": lambda x: x.logsumexp(1),
    "cumprod": lambda x: x.cumprod(1),
    "sort": lambda x: x.sort(1).values,
    "topk": lambda x: x.topk(2).values,
    "one_hot": lambda x: F.one_hot(x.argmax(1), 4).float(),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
    "tile": lambda x: x.tile(2),
    "diagonal": lambda x: x.diagonal(0, 2, 3),
    "diff": lambda x: x.diff(),
    "rot90": lambda x: x.rot90(1, (2, 3)),
    "narrow": lambda x: x.narrow(1, 1, 2),
    "chunk": lambda x: x.chunk(2, 1)[1],
    "tensor_split": lambda x: x.tensor_split(2, 1)[1],
    "hstack": lambda x: torch.hstack([x, x]),
    "aliases": lambda x: torch.special.expit(x).multiply(x).clip(0, 1),
    "bucketize": lambda x: torch.bucketize(x, torch.arange(3.0)).float(),
    "embedding_bag": on(lambda x: rows(x).argmax(1), nn.EmbeddingBag(4, 16)),
    "cross_entropy": lambda x: F.cross_entropy(x, x.argmax(1), reduction="none"),
    "scatter_add": lambda x: x.scatter_add(1, x.argsort(1), x),
    "fft": lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 2),
    "stft": lambda x: x.flatten(1).stft(8, window=torch.hann_window(8), return_complex=True).abs(),
}


def assert_the_next_layer_is_quantized(stem, core):
    x = randn(3, 4, 4, 4)
    features = first(stem(x))[0].numel()

    def forward(m, x):
        return m.head(F.pad(m.stem(x).flatten(1), (0, -features % 16)))

    module = net(forward, stem=stem, head=nn.Linear(features + -features % 16, 32)).eval()
    source = export(module, x, core=core, dynamic_shapes=({0: Dim("batch", max=64)},))
    result = rewrite(source, "-p", "quantize", "--check")
    assert dtypes(result)["head.weight_integers"] == torch.int8
    for batch in (x[:1], randn(5, 4, 4, 4)):
        assert_near(run(result, batch), run(source, batch))


@pytest.mark.parametrize("name", STEMS)
def test_a_common_stem(name):
    assert_the_next_layer_is_quantized(STEMS[name], core=False)


@pytest.mark.sweep
@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("name", STEMS | MORE_STEMS)
def test_any_stem(name, core):
    assert_the_next_layer_is_quantized((STEMS | MORE_STEMS)[name], core)
