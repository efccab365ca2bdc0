"""A `Formula` as a function that JAX or PyTorch can differentiate and compile."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import sympy as sp

from npnsym.errors import InputError
from npnsym.export.portable import Formula
from npnsym.locking import exclusive


def _imported(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"This backend needs {name.partition('.')[0]}. Install it.") from None


def _require_all(values: Sequence[Any], symbols: Sequence[sp.Symbol]) -> None:
    if len(values) != len(symbols) or not values:
        raise InputError(
            f"Got {len(values)} values. Give one for each of {len(symbols)} symbols, at least one."
        )


def _slope(formula: Formula, place: int) -> Formula:
    return exclusive(formula.slope)(place)


def on_jax(expr: sp.Expr, symbols: Sequence[sp.Symbol]) -> Callable[..., Any]:
    jax, jnp, special = map(_imported, ("jax", "jax.numpy", "jax.scipy.special"))
    xp = SimpleNamespace(
        **{**vars(special), **vars(jnp)},
        like=lambda values, array: jnp.asarray(values, array.dtype),
    )

    @cache
    def function(formula: Formula) -> Any:
        evaluated = jax.custom_jvp(jax.jit(lambda *arrays: formula.at(xp, arrays)))

        def tangent(arrays: Sequence[Any], changes: Sequence[Any]) -> tuple[Any, Any]:
            moved = [
                k
                for k, own in enumerate(changes)
                if not isinstance(own, jax.custom_derivatives.SymbolicZero)
            ]
            value = evaluated(*arrays)
            return value, sum(
                (function(_slope(formula, k))(*arrays) * changes[k] for k in moved),
                jnp.zeros_like(value),
            )

        evaluated.defjvp(tangent, symbolic_zeros=True)
        return evaluated

    whole = function(Formula(expr, symbols))

    def call(*values: Any) -> Any:
        _require_all(values, symbols)
        arrays = list(map(jnp.asarray, values))
        kind = jnp.result_type(*arrays, 1.0)
        return whole(*jnp.broadcast_arrays(*(array.astype(kind) for array in arrays)))

    return call


def on_torch(expr: sp.Expr, symbols: Sequence[sp.Symbol]) -> Callable[..., Any]:
    torch = _imported("torch")
    names = {**vars(torch.special), **vars(torch)}
    xp = SimpleNamespace(
        **names,
        like=lambda values, array: torch.tensor(
            values.tolist(), dtype=array.dtype, device=array.device
        ),
    )

    @cache
    def function(formula: Formula) -> Any:
        class Evaluated(torch.autograd.Function):  # type: ignore[name-defined]
            generate_vmap_rule = True

            @staticmethod
            def forward(*arrays: Any) -> Any:
                return formula.at(xp, arrays).clone()

            @staticmethod
            def setup_context(context: Any, arrays: Any, _: Any) -> None:
                context.save_for_backward(*arrays)
                context.save_for_forward(*arrays)

            @staticmethod
            def jvp(context: Any, *changes: Any) -> Any:
                # An argument that does not move has a change of 0, and maybe an infinite slope.
                slopes = (function(_slope(formula, k)) for k in range(len(changes)))
                return sum(
                    torch.where(change == 0, 0, change * slope(*context.saved_tensors))
                    for change, slope in zip(changes, slopes)
                )

            @staticmethod
            def backward(context: Any, change: Any) -> Any:
                return tuple(
                    change * function(_slope(formula, k))(*context.saved_tensors)
                    if wanted
                    else None
                    for k, wanted in enumerate(context.needs_input_grad)
                )

        return Evaluated.apply

    whole = function(Formula(expr, symbols))

    def call(*values: Any) -> Any:
        _require_all(values, symbols)
        given = [value for value in values if torch.is_tensor(value)]
        kinds = [tensor.dtype for tensor in given if tensor.is_floating_point()]
        kind = reduce(torch.promote_types, kinds) if kinds else torch.float64
        device = given[0].device if given else None
        return whole(
            *torch.broadcast_tensors(
                *(torch.as_tensor(v, dtype=kind, device=device) for v in values)
            )
        )

    return call
