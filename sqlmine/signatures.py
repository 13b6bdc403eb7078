"""Presents the TypedDict of a method's `**options` as keyword parameters, for help() and for completion."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import ParamSpec, TypeVar, get_args

from sqlmine.errors import Error, ServerError
from sqlmine.options import validate_options

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def expand_options(method: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """List each option in the signature and the docstring, validate the names, and shorten error tracebacks."""
    signature = inspect.signature(method)
    *own_parameters, options_parameter = signature.parameters.values()
    (options_type,) = get_args(options_parameter.annotation)
    options = {name: get_args(annotation) for name, annotation in options_type.__annotations__.items()}

    @functools.wraps(method)
    def call_method(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        try:
            validate_options({name: keywords[name] for name in keywords.keys() - set(own_names)}, options_type)
            return method(*arguments, **keywords)
        except ServerError:
            raise
        except Error as error:
            raise error.with_traceback(None) from None

    own_names = [parameter.name for parameter in own_parameters]
    option_parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in options]
    plain_parameters = [parameter.replace(annotation=parameter.empty) for parameter in own_parameters]
    call_method.__signature__ = signature.replace(parameters=plain_parameters + option_parameters)  # type: ignore[attr-defined]
    descriptions = (
        textwrap.fill(f"{name}: {description.help}", 110, initial_indent="    ", subsequent_indent=" " * 8)
        for name, (_, description) in options.items()
    )
    call_method.__doc__ = f"{inspect.getdoc(method)}\n\nOptions, with defaults in parentheses:\n" + "\n".join(
        descriptions
    )
    return call_method
