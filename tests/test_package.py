"""What editors and type checkers see."""

import inspect
from typing import Any

import jedi
import pytest

import npnsym as ns


def test_an_editor_finds_the_public_names_without_running_them():
    script = jedi.Script(
        "import npnsym as ns\nns.tau\nns.taux\nns.", environment=jedi.InterpreterEnvironment()
    )
    assert set(ns.__all__) <= {completion.name for completion in script.complete(4, 3)}
    assert [found.module_name for found in script.infer(2, 5)] == ["npnsym.symbolic.closed_forms"]
    assert not script.infer(3, 5)
    with pytest.raises(AttributeError):
        ns.taux  # noqa: B018


def test_public_arguments_have_types():
    calls = [value for name in ns.__all__ if inspect.isfunction(value := getattr(ns, name))]
    for call in (*calls, ns.Gaussian, ns.Nonparanormal):
        for parameter in inspect.signature(call).parameters.values():
            assert parameter.annotation not in (Any, parameter.empty), (call, parameter)
