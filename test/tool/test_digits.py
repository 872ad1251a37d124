"""`mixed-precision` leaves their digits to the numbers that need them, on any sample."""

import pytest
import torch
import torch.nn.functional as F
from helpers import export, rewrite, run
from lossy import assert_near, dtypes
from modules import net
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
MODES = pytest.mark.parametrize("options", ["dtype=float16", "dtype=bfloat16", "weights-only=true"])


def with_layers(forward, table=None, outputs=16):
    layers = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, outputs))
    return net(
        forward, layers=layers, table=nn.Buffer(table) if type(table) is torch.Tensor else table
    )


def before_and_after(source, options, *args):
    """Both results, after a conversion that has narrowed the first layer."""
    result = rewrite(source, "-p", f"mixed-precision:{options}")
    assert dtypes(result)["layers.0.weight"].itemsize == 2
    return run(source, *args), run(result, *args)


def assert_keeps(source, options, *args):
    before, after = before_and_after(source, options, *args)
    assert_near(after, before)


@FORMS
def test_a_bias_by_position_on_a_long_sequence(core):
    def forward(m, x):
        keys = m.layers(x)
        return (keys[-1:] @ keys.T + 0.7 * m.table[: x.shape[0]]).softmax(-1) @ keys

    module, sizes = with_layers(forward, torch.arange(8192.0)), ({0: Dim("n", max=8191)},)
    source = export(module, randn(8, 16), core=core, dynamic_shapes=sizes)
    assert_keeps(source, "dtype=float16", randn(8000, 16))


@FORMS
def test_a_bound_just_below_one(core):
    module = with_layers(lambda m, x: m.layers(x).tanh().clamp(-1 + 1e-6, 1 - 1e-6).atanh())
    source = export(module, randn(4, 16), core=core)
    before, after = before_and_after(source, "dtype=float16", 50 * randn(4, 16))
    assert_near(after.abs().max(), before.abs().max())


@FORMS
def test_the_logarithm_of_a_small_probability(core):
    module = with_layers(lambda m, x: m.layers(x).softmax(-1).log())
    assert_keeps(export(module, randn(4, 16), core=core), "dtype=float16", 40 * randn(4, 16))


@MODES
def test_a_learnt_rate_near_one(options):
    def forward(m, x, mean):
        return m.table * mean + (1 - m.table) * m.layers(x)

    module = with_layers(forward, nn.Parameter(torch.full((16,), 0.9999)))
    source = export(module, randn(4, 16), randn(4, 16))
    assert_keeps(source, options, randn(4, 16), torch.zeros(4, 16))


def test_a_routing_bias_with_a_small_spread():
    module = with_layers(lambda m, x: m.layers(x).sigmoid() + m.table, 7 + 0.03 * randn(16))
    before, after = before_and_after(export(module, x := randn(512, 16)), "dtype=bfloat16", x)
    assert (before.argmax(-1) == after.argmax(-1)).float().mean() > 0.9


@FORMS
def test_a_sampling_grid(core):
    def forward(m, x, picture):
        grid = m.table + m.layers(x).view(1, 1, 1, 2) / 200
        return F.grid_sample(picture, grid, align_corners=True)

    grid = F.pad(torch.linspace(-1, 1, 3840).view(1, 1, -1, 1), (0, 1))
    x, smooth = randn(1, 16), torch.linspace(0, 1, 3840).view(1, 1, 1, -1)
    source = export(with_layers(forward, grid, outputs=2), x, smooth, core=core)
    assert_keeps(source, "dtype=float16", x, randn(1, 1, 1, 3840))


@MODES
def test_the_first_step_of_a_noise_schedule(options):
    def forward(m, x, clean, step):
        return m.table[step].sqrt() * clean + (1 - m.table[step]).sqrt() * m.layers(x)

    module = with_layers(forward, (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0))
    source = export(module, randn(1, 16), randn(1, 16), torch.tensor([500]))
    assert_keeps(source, options, randn(1, 16), torch.zeros(1, 16), torch.tensor([0]))


@MODES
@pytest.mark.parametrize(
    "pick", [torch.Tensor.__getitem__, lambda t, i: F.embedding(i, t)], ids="ie"
)
@pytest.mark.parametrize(("kind", "width"), [(nn.Buffer, 1), (nn.Parameter, 8)])
def test_ids_that_are_stored_as_floats(options, pick, kind, width):
    ids = torch.arange(16.0 * width).view(16, width) * 2 + 5001
    module = with_layers(lambda m, x: pick(m.table, m.layers(x).argmax(-1)), kind(ids))
    _, after = before_and_after(export(module, x := randn(8, 16)), options, x)
    assert torch.isin(after, ids).all()


@MODES
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32], ids=str)
def test_a_layer_on_positions(options, dtype):
    def forward(m, x, places):
        offsets = m.table(places.float()[:, None])
        return m.layers(x) + (offsets[1:] - offsets[:-1])

    places = torch.arange(4, dtype=dtype)
    source = export(with_layers(forward, nn.Linear(1, 16)), randn(3, 16), places)
    assert_keeps(source, options, randn(3, 16), places + 4001)


@MODES
def test_a_schedule_in_a_frozen_embedding(options):
    table = nn.Embedding.from_pretrained(
        (1 - torch.linspace(1e-4, 0.02, 1000)).cumprod(0)[:, None].repeat(1, 2)
    )
    module = with_layers(lambda m, x, step: (1 - m.table(step)).sqrt() * m.layers(x), table, 2)
    source = export(module, randn(1, 16), torch.tensor([500]))
    assert_keeps(source, options, randn(1, 16), torch.tensor([0]))


@MODES
def test_points_under_a_predicted_transform(options):
    def forward(m, x, points):
        moved = points @ (torch.eye(2) + m.layers(x).view(2, 2) / 100)
        return moved[1:] - moved[:-1]

    source = export(with_layers(forward, outputs=4), randn(16), randn(4, 2))
    assert_keeps(source, options, randn(16), randn(4, 2) + 3000)


@MODES
def test_the_centres_of_bins(options):
    centres = nn.Parameter(torch.arange(16.0) + 2000.3)
    module = with_layers(lambda m, x: m.layers(x).softmax(-1) @ m.table, centres)
    result = rewrite(export(module, randn(4, 16)), "-p", f"mixed-precision:{options}")
    assert dtypes(result)["table"] == torch.float32


@MODES
def test_fourier_features(options):
    module = with_layers(
        lambda m, x: m.layers((x @ m.table).sin()), nn.Parameter(30 * randn(2, 16))
    )
    assert_keeps(export(module, randn(4, 2)), options, 100 * randn(4, 2))


@FORMS
@MODES
def test_a_batch_norm_with_a_tiny_epsilon(options, core):
    """On a strided input, the CPU's kernel adds it in the dtype of the variance."""
    norm = nn.BatchNorm1d(4, eps=1e-8).eval()
    module = with_layers(lambda m, x: m.table(m.layers(x).transpose(1, 2)), norm, outputs=4)
    with torch.no_grad():
        module.layers[2].weight[0] = module.layers[2].bias[0] = norm.running_var[0] = 0
    assert_keeps(export(module, x := randn(2, 3, 16), core=core), options, x)
