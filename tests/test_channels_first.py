"""Images in PyTorch's layout are pointed out, and honest ones are not."""

import numpy as np
import pytest

import ntk_utils as ntk

NET = ntk.Network(ntk.Conv(), ntk.Activation("relu"), ntk.Flatten(), ntk.Dense())


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 32, 32), (1, 8, 8), (3, 24, 32)])
@pytest.mark.parametrize(
    "call",
    [
        NET.ntk,
        NET.diagonal,
        lambda x: NET.init(x.shape[1:], width=2, rng=0),
        lambda x: ntk.KernelRidge(NET.ntk, ridge=1.0).fit(x, [0, 1]),
    ],
)
def test_channels_first_warns_at_the_callers_line(call, shape):
    with pytest.warns(UserWarning, match=r"channels-first.*np.moveaxis\(x, 1, -1\)") as caught:
        call(np.ones((2, *shape)))
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "shape", [(28, 28, 1), (32, 32, 3), (3, 3, 3), (3, 3, 64), (1, 100, 8), (1, 1, 16), (8, 8, 8)]
)
def test_channels_last_is_quiet(shape):
    assert NET.ntk(np.ones((2, *shape))).shape == (2, 2)
    assert NET.init(shape, width=2, rng=0).input_shape == shape


@pytest.mark.filterwarnings("error")
def test_a_network_that_flattens_first_takes_either_layout():
    net = ntk.Network(ntk.Flatten(), ntk.Dense())
    x = np.random.default_rng(0).standard_normal((2, 3, 8, 8))
    np.testing.assert_allclose(net.ntk(x), net.ntk(np.moveaxis(x, 1, -1)))
