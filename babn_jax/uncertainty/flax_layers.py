"""Switching on the dropout in Flax's layers, with masks that the caller supplies.

Linen has a hook for its modules. It has none for attention's weights or for the keys that `apply`
starts with, and NNX has none at all, so those few functions are replaced while a model is traced.
That leans on where Flax keeps them. A layer that has a rate, and yet asks for no mask, is an error.
"""

import contextlib
import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import flax
import flax.linen as nn
import jax
import jax.numpy as jnp
from chex import ArrayTree

from babn_jax.uncertainty.batch_axis import leading_sizes
from babn_jax.uncertainty.masks import Site

# JAX caches the traces of `jit`, `checkpoint` and `scan`. With this in their cache keys, a trace
# with dropout off is never replayed for sampling, nor the reverse.
_TRACING = jax.make_user_context(None)
_ONE_AT_A_TIME = threading.RLock()
_WEIGHTS = "dot_product_attention_weights"


class MaskSource(Protocol):
    """Where the layers get their masks."""

    def mask(self, site: Site, key: jax.Array, input_size: int) -> jax.Array:
        """The mask for a layer that would draw its own from `key` in training."""

    def new_key(self, varying_with: ArrayTree) -> jax.Array:
        """A key that differs from every other, also along any `vmap` over `varying_with`."""


MayShare = Callable[[jax.Array], bool]
"""Whether the rows of a layer's input may share a mask, if they look like the batch."""


class MissingStream(Exception):
    """A Linen layer draws from a stream of keys that was not among those supplied."""

    def __init__(self, name: str) -> None:
        self.name = name


@contextlib.contextmanager
def dropout_on(
    source: MaskSource, streams: Collection[str], inputs: ArrayTree, may_share: MayShare
) -> Iterator[None]:
    """Within this block, and in this thread, Flax's dropout takes its masks from `source`.

    Args:
        streams: The names of the Linen key streams to supply, such as "dropout".
        inputs: The forward pass's arguments, from which the batch size is recognised.
        may_share: Asked once for each mask, in the order of the calls.
    """
    layers = _Layers(source, streams, inputs, may_share)
    replacements: list[tuple[object, str, Callable[..., Any]]] = [
        (flax.core.scope, "bind", layers.linen_bind),
        (flax.core, "bind", layers.linen_bind),
        *((owner, _WEIGHTS, layers.attention_weights) for owner in _holders(nn.attention)),
    ]
    if nnx := sys.modules.get("flax.nnx"):  # importing it would only cost time
        replacements += [
            (nnx.Dropout, "__call__", layers.nnx_dropout),
            (nnx.MultiHeadAttention, "__call__", layers.nnx_attention),
            *((owner, _WEIGHTS, layers.attention_weights) for owner in _holders(nnx.nn.attention)),
            *(
                (kind, "__call__", layers.nnx_dropout_subclass)
                for kind in nnx.Dropout.__subclasses__()
                if "__call__" in vars(kind)
            ),
        ]
    with _ONE_AT_A_TIME, _TRACING(object()), contextlib.ExitStack() as stack:
        stack.enter_context(nn.intercept_methods(layers.linen_method))
        for replacement in replacements:
            stack.enter_context(_replaced(*replacement))
        yield


def _holders(home: ModuleType) -> list[ModuleType]:
    """The module that defines attention's weights, and all that have imported them by name."""
    function = getattr(home, _WEIGHTS, home)
    loaded = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return list({home, *(module for module in loaded if vars(module).get(_WEIGHTS) is function)})


class _Drawn(NamedTuple):
    key: jax.Array
    site: Site
    kept: jax.Array
    level: object  # the trace in which `kept` is valid


class _Layers:
    """The replacements. Each takes the function that it replaces as its first argument."""

    def __init__(
        self, source: MaskSource, streams: Collection[str], inputs: ArrayTree, may_share: MayShare
    ) -> None:
        self._source, self._streams, self._may_share = source, streams, may_share
        self._level, self._drawn = flax.core.tracers.current_trace(), list[_Drawn]()
        self._batch_sizes = leading_sizes(inputs) or None  # None: any leading axis is the batch
        self._roots: list[flax.core.Scope] = []
        self._open: list[Callable[[], jax.Array]] = []  # for each running layer, what gives its key
        self._masks_given = 0

    def linen_bind(
        self, bind: Callable[..., flax.core.Scope], variables: Any, rngs: Any = None, **options: Any
    ) -> flax.core.Scope:
        """Give `apply` keys, so that `nn.vmap` and `nn.scan` split them as they do in training."""
        weights = jax.tree.leaves(variables)[:1]
        keys = {name: self._source.new_key(weights) for name in self._streams}
        self._roots.append(bind(variables, rngs={**keys, **(rngs or {})}, **options))
        return self._roots[-1]

    def linen_method(self, call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer, rate = context.module, 0.0
        key = functools.partial(self._linen_key, layer, getattr(layer, "rng_collection", "dropout"))
        if not self._open and context.method_name != "setup":
            arrays = jax.tree.leaves((args, kwargs))
            # Under `vmap`, a model may be given single examples, with no batch axis.
            self._batch_sizes = leading_sizes([x for x in arrays if not hasattr(x, "batch_dim")])
        if context.method_name == "__call__" and isinstance(layer, nn.Dropout):
            if inspect.unwrap(context.orig_method.func) is inspect.unwrap(nn.Dropout.__call__):
                x = args[0] if args else kwargs["inputs"]
                return self._drop(x, layer.rate, layer.broadcast_dims, key, kwargs.get("rng"))
            rate = layer.rate
        elif context.method_name == "__call__" and isinstance(
            layer, nn.MultiHeadDotProductAttention
        ):
            rate = layer.dropout_rate
        with self._running(layer, rate, key):
            return call(*args, **kwargs)

    def nnx_dropout(self, _: object, layer: Any, inputs: jax.Array, **options: Any) -> jax.Array:
        key = functools.partial(self._nnx_key, layer, options.get("rngs"), inputs)
        return self._drop(inputs, layer.rate, layer.broadcast_dims, key)

    def nnx_dropout_subclass(
        self, call: Callable[..., Any], layer: Any, *args: Any, **options: Any
    ) -> Any:
        with self._running(layer, layer.rate, lambda: self._source.new_key(args)):
            return call(layer, *args, **options)

    def nnx_attention(
        self, call: Callable[..., Any], layer: Any, *args: Any, **options: Any
    ) -> Any:
        key = functools.partial(self._nnx_key, layer, options.get("rngs"), args)
        with self._running(layer, layer.dropout_rate, key):
            return call(layer, *args, **options | {"deterministic": True})

    def attention_weights(
        self, weigh: Callable[..., jax.Array], *args: Any, **options: Any
    ) -> jax.Array:
        bound = inspect.signature(weigh).bind(*args, **options)
        bound.apply_defaults()
        given = bound.arguments
        weights = weigh(**given | {"deterministic": True})  # (*batch, heads, queries, keys)
        shared = range(weights.ndim - 2) if given["broadcast_dropout"] else ()
        key = self._open[-1] if self._open else lambda: self._source.new_key(())
        return self._drop(weights, given["dropout_rate"], shared, key, given["dropout_rng"])

    def _drop(
        self,
        x: jax.Array,
        rate: float,
        shared_axes: Iterable[int],
        own_key: Callable[[], jax.Array],
        given_key: jax.Array | None = None,
    ) -> jax.Array:
        if isinstance(rate, jax.core.Tracer):
            raise ValueError("monte_carlo needs each dropout rate as a number, not a traced value.")
        self._masks_given += 1
        if rate in (0, 1):
            return x if rate == 0 else jnp.zeros_like(x)
        shared = {axis % x.ndim for axis in shared_axes}
        # A vector is one example. Elsewhere, a leading axis of another length is not the batch.
        like_batch = x.ndim > 1 and (self._batch_sizes is None or len(x) in self._batch_sizes)
        if self._may_share(x) and like_batch:
            shared.add(0)
        shape = tuple(1 if axis in shared else size for axis, size in enumerate(x.shape))
        kept = self._mask(
            Site(float(rate), shape), own_key() if given_key is None else given_key, x
        )
        return jnp.where(kept, x * (1 / (1 - rate)), 0)

    def _mask(self, site: Site, key: jax.Array, x: jax.Array) -> jax.Array:
        """A key that is used again gives the same mask again, as in variational dropout."""
        level = flax.core.tracers.current_trace()
        for earlier in self._drawn:
            if earlier.key is key and earlier.site == site:
                if earlier.level != level:
                    raise ValueError("monte_carlo cannot follow a key that two transforms share.")
                return earlier.kept
        self._drawn.append(_Drawn(key, site, self._source.mask(site, key, x.size), level))
        return self._drawn[-1].kept

    @contextlib.contextmanager
    def _running(self, layer: object, rate: float, key: Callable[[], jax.Array]) -> Iterator[None]:
        before = self._masks_given
        self._open.append(key)
        try:
            yield
        finally:
            self._open.pop()
        if rate and self._masks_given == before:
            raise ValueError(
                f"monte_carlo cannot switch on the dropout of {type(layer).__name__}, which does "
                "not go through Flax's own Dropout or dot_product_attention."
            )

    def _linen_key(self, layer: nn.Module, stream: str) -> jax.Array:
        if stream not in self._streams:
            raise MissingStream(stream)
        if layer.scope is not None and layer.has_rng(stream):
            return layer.make_rng(stream)
        # A lifted transform that does not name the stream does not split it either.
        running = [root for root in self._roots if not root.invalid]
        if running:
            return jnp.copy(running[-1].rngs[stream].as_jax_rng())
        if flax.core.tracers.current_trace() != self._level:
            raise ValueError("monte_carlo needs this model's `apply` or `bind` inside `forward`.")
        return self._source.new_key(())

    def _nnx_key(self, layer: Any, given: Any, inputs: ArrayTree) -> jax.Array:
        stream = layer.rngs if given is None else given
        if stream is None:
            return self._source.new_key(inputs)
        if isinstance(stream, jax.Array):
            return stream
        if isinstance(stream, sys.modules["flax.nnx"].Rngs):
            stream = stream[getattr(layer, "rng_collection", "dropout")]
        try:
            return stream()
        except flax.errors.TraceContextError:  # the forward pass closes over the model
            return self._source.new_key(stream.key[...])


@contextlib.contextmanager
def _replaced(owner: object, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Make `owner.name(*args)` call `replacement(original, *args)`, for this thread alone."""
    if not hasattr(owner, name):
        warnings.warn(
            f"Flax {flax.__version__} has moved `{name}`. monte_carlo may refuse attention, and "
            "may not follow the `split_rngs` of lifted transforms.",
            stacklevel=2,
        )
        yield
        return
    original, thread = getattr(owner, name), threading.get_ident()

    @functools.wraps(original)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        ours = threading.get_ident() == thread
        return replacement(original, *args, **kwargs) if ours else original(*args, **kwargs)

    setattr(owner, name, dispatch)
    try:
        yield
    finally:
        thread = 0  # a model may have kept a reference to `dispatch`
        setattr(owner, name, original)
