"""Reading a function's parameters."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Its annotations may name a class that is imported only for type checking."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
