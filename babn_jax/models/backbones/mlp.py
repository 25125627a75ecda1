"""The network for tables: several dropout MLPs side by side, each giving a mean and a variance."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from babn_jax.config import Model
from babn_jax.models.contract import Gaussians, TableBackbone
from babn_jax.models.dropout import QuickDropout

# As a share of the target's deviation. It keeps the loss finite on data without noise.
_SMALLEST_DEVIATION = 1e-3


class MemberDense(nn.Module):
    """A linear layer for each member, on arrays (members, N, features)."""

    features: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        members, _, inputs = x.shape
        init = nn.initializers.normal(self.gain * inputs**-0.5)
        kernel = self.param("kernel", init, (members, inputs, self.features))
        bias = self.param("bias", init, (members, 1, self.features))
        return jnp.matmul(x, kernel, precision="highest") + bias


class MLP(nn.Module):
    """Members share no weights, so training them together equals training them apart."""

    widths: tuple[int, ...]
    members: int
    dropout_rate: float
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    input_gain: float = 1.0

    @nn.compact
    def __call__(self, rows: jax.Array, train: bool = False) -> Gaussians:
        x = jnp.broadcast_to(rows, (self.members, *rows.shape))
        for layer, width in enumerate(self.widths):
            x = self.activation(MemberDense(width, 1.0 if layer else self.input_gain)(x))
            # Sampling shares a mask along the leading axis, so that must be the rows.
            dropout = QuickDropout(self.dropout_rate, deterministic=not train)
            x = dropout(x.swapaxes(0, 1)).swapaxes(0, 1)
        means, spreads = MemberDense(2, gain=0.1)(x).T
        return Gaussians(means, (nn.softplus(spreads) + _SMALLEST_DEVIATION) ** 2)


def network(model: Model) -> MLP:
    activation = {"relu": nn.relu, "silu": nn.silu}[model.activation]
    return MLP(model.widths, model.members, model.dropout_rate, activation, model.input_gain)


BACKBONE = TableBackbone("mlp", network, settings=("widths", "members", "activation", "input_gain"))
