"""The attribute docstrings of the library's dataclasses, as the descriptions of OpenAPI fields.

Pydantic's `use_attribute_docstrings` would parse the source at every start. Here that waits until
someone asks for the schema.
"""

import ast
import dataclasses
import inspect
import itertools
import re
from collections.abc import Iterable
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel


def dataclasses_within(annotations: Iterable[Any]) -> set[type]:
    """The dataclasses that these types are or hold, at any depth."""
    found: set[type] = set()
    for annotation in annotations:
        parts: Iterable[Any] = get_args(annotation)
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            parts = [field.annotation for field in annotation.model_fields.values()]
        elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            found.add(annotation)
            parts = get_type_hints(annotation).values()
        found |= dataclasses_within(parts)
    return found


def field_descriptions(dataclass: type) -> dict[str, str]:
    """By field, the docstring that follows it here or in a base class, with null for None."""
    descriptions = {}
    for base in filter(dataclasses.is_dataclass, reversed(dataclass.__mro__)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    descriptions[name] = re.sub(r"\bNone\b", "`null`", " ".join(text.split()))
    return descriptions
