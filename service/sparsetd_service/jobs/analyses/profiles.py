"""The profile of a model of release 0.2.0, which is made from its dataset when first needed."""

from dataclasses import replace

import numpy as np

from sparsetd import FitOptions
from sparsetd.estimation.preparation import FittedBasis, prepare
from sparsetd.fitting.profile import with_profile
from sparsetd.predict.background import Background
from sparsetd.predict.profile import Profile
from sparsetd.predict.value_function import ValueFunction
from sparsetd_service.jobs.analyses.kinds import Json, Kind, Subject
from sparsetd_service.jobs.messages import Progress

_MAY_BE_TUNED = ("lambda", "alpha", "relax")
"""Stored settings do not say whether these were given, so a backtest chooses them again."""


def find_profile(subject: Subject, progress: Progress) -> Json:
    options = FitOptions.parse(**subject.settings)
    cache = FittedBasis(subject.function.basis)
    function = with_profile(
        subject.function, prepare(subject.fitted_data(), options, cache, progress)
    )
    assert function.profile is not None
    assert function.background is not None
    profile = function.profile.model_dump(mode="json")
    profile["options"] |= dict.fromkeys(_MAY_BE_TUNED)
    background = {name: array.tolist() for name, array in vars(function.background).items()}
    return {"profile": profile, "background": background}


def completed(function: ValueFunction, found: Json) -> ValueFunction:
    """`function` with what `find_profile` has found."""
    arrays = {name: np.array(numbers, float) for name, numbers in found["background"].items()}
    return replace(function, profile=Profile(**found["profile"]), background=Background(**arrays))


PROFILE = Kind("profile", find_profile)
