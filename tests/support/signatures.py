"""Writes the two `signatures.py` from the Pydantic models: `python -m tests.support.signatures`.

An editor reads source, and the client must start without Pydantic, so neither can ask the models.
"""

import ast
import subprocess
import sys
import textwrap
import types
import typing
from pathlib import Path

from pydantic import BaseModel

from sparsetd.bases.options import BasisOptions
from sparsetd.options.fit import FitOptions
from sparsetd.readers.arrays import FIELDS
from sparsetd.readers.tables.options import TableOptions
from sparsetd_schemas.datasets import JsonUpload

ROOT = Path(__file__).parents[2]
FIT = "Options of a fit", FitOptions.model_fields
TABLE = "Options of a table", TableOptions.model_fields
ARRAYS = "Arrays, in the place of a table", {name: JsonUpload.model_fields[name] for name in FIELDS}

HEADER = '''"""The signatures that `help` and editors show.

Do not edit: `python -m tests.support.signatures` writes them from the options' definitions.
"""

# ruff: noqa: UP037

from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
'''
STUBS = {
    "sparsetd/api/signatures.py": (
        ["sparsetd.api.model import Model", "sparsetd.data.layout import Data"],
        [
            ("sparsetd/api/fit.py", "fit", [FIT, TABLE, ARRAYS]),
            ("sparsetd/api/tables.py", "read_table", [TABLE]),
        ],
    ),
    "sparsetd/client/signatures.py": (
        ["sparsetd.client.models import RemoteModel", "sparsetd.client.resources import Resource"],
        [
            ("sparsetd/client/client.py", "upload", [TABLE, ARRAYS]),
            ("sparsetd/client/client.py", "fit", [FIT]),
        ],
    ),
}
"""For each file, the imports of its return types, and its functions with their options."""

# What a validator turns into the declared type.
WIDER_TYPES = {
    "reward": ["float"],
    "period": ["float"],
    "until": ["float", "date"],
    "basis": [f"Literal{list(typing.get_args(BasisOptions.model_fields['kind'].annotation))}"],
}
MAY_BE_MODELS = ("policy", "baseline")
NO_REAL_DEFAULT = ("gamma",)


def type_names(annotation):
    """The members of a type as source, without constraints and without Pydantic's classes."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Annotated:
        return type_names(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [name for member in arguments for name in type_names(member)]
    if origin is typing.Literal:
        return [f"Literal{list(arguments)}"]
    if origin is list:
        return [f"Sequence[{' | '.join(type_names(arguments[0]))}]"]
    if isinstance(annotation, typing.TypeAliasType):
        return type_names(annotation.__value__)
    if issubclass(annotation, BaseModel):
        return ["Mapping[str, Any]"]
    return ["None" if annotation is types.NoneType else annotation.__name__]


def default_of(name, field):
    return None if field.is_required() or name in NO_REAL_DEFAULT else field.default


def parameter(name, groups):
    """A keyword that takes whatever any of the groups takes under its name."""
    fields = [group[1][name] for group in groups if name in group[1]]
    default = default_of(name, fields[0])
    names = [each for field in fields for each in type_names(field.annotation)]
    names += WIDER_TYPES.get(name, [])
    if name in MAY_BE_MODELS:
        names.append("Any")
    if default is None:
        names = [*(each for each in names if each != "None"), "None"]
    if "Sequence[str | int]" in names:
        names = [each for each in names if each != "Sequence[str]"]
    if ARRAYS in groups and name in FIELDS:
        names = ["Any"]
    return f"{name}: {' | '.join(dict.fromkeys(names))} = {default!r}"


def section(title, fields):
    lines = [title, "-" * len(title)]
    for name, field in fields.items():
        assert field.description, f"{name} has no description"
        default = default_of(name, field)
        lines.append(name if default is None else f"{name} : default {default!r}")
        lines += [f"    {line}" for line in textwrap.wrap(field.description, 92)]
    return "\n".join(lines)


def stub(file, name, groups):
    """The function `name` of `file`, with the groups' options in the place of `**options`."""
    nodes = ast.walk(ast.parse((ROOT / file).read_text()))
    function = next(n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == name)
    arguments = function.args
    arguments.kwarg = None
    declared = {argument.arg for argument in arguments.args + arguments.kwonlyargs}
    parameters = ast.unparse(arguments).replace("self,", "self: Any,")
    parameters = parameters.replace("Reference", "str | Mapping[str, Any]")
    if not (arguments.vararg or arguments.kwonlyargs):
        parameters += ", *"
    for option in dict.fromkeys(option for _, fields in groups for option in fields):
        if option not in declared:
            parameters += f", {parameter(option, groups)}"
    text = "\n\n".join([ast.get_docstring(function), *(section(*group) for group in groups)])
    body = textwrap.indent(f'"""{text}\n"""\nraise NotImplementedError\n', "    ")
    return f'def {name}({parameters}) -> "{ast.unparse(function.returns)}":\n{body}'


def source(file):
    """What `file` should hold."""
    imports, functions = STUBS[file]
    text = HEADER + "".join(f"    from {line}\n" for line in imports)
    text += "".join(stub(*function) for function in functions)
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", file]
    return subprocess.check_output(command, input=text, cwd=ROOT, encoding="utf-8")


if __name__ == "__main__":
    for file in STUBS:
        (ROOT / file).write_text(source(file), "utf-8")
