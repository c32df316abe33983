"""The kinds of basis. A new kind needs its own file and one entry in `AnyExpansion`."""

from typing import get_args

from sparsetd.bases.auto import Auto
from sparsetd.bases.expansion import Expansion
from sparsetd.bases.fourier import Fourier
from sparsetd.bases.identity import Identity
from sparsetd.bases.linear import Linear
from sparsetd.bases.one_hot import OneHot
from sparsetd.bases.polynomial import Polynomial
from sparsetd.bases.rbf import Rbf
from sparsetd.bases.tiles import Tiles

AnyExpansion = Auto | Identity | Linear | Polynomial | Rbf | Fourier | Tiles | OneHot

EXPANSIONS: dict[str, type[Expansion]] = {
    expansion.model_fields["kind"].default: expansion for expansion in get_args(AnyExpansion)
}
"""By the name that a user gives the kind."""
