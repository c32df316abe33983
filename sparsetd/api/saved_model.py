"""A model that answers with no server and no data, and `load`, which reads one."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsetd.data.layout import Reading
from sparsetd.errors import MalformedError
from sparsetd.predict import model_file
from sparsetd.predict.predictor import File, Predictor
from sparsetd.report.display import Summary
from sparsetd.report.summary import function_summary
from sparsetd.report.units import Units


@dataclass(frozen=True, repr=False)
class SavedModel(Predictor):
    """All that a model's file holds: the value function, without the record of its fit."""

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    @property
    def _reading(self) -> Reading | None:
        """How the model's table was read, where that is known."""
        return None

    def _summary(self) -> Summary:
        return function_summary(self.function, Units.of(self._reading))


def load(file: File) -> SavedModel:
    """A model that was saved, or downloaded from `GET /models/{id}/download`."""
    content = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
    try:
        with np.load(io.BytesIO(content)) as arrays:
            return SavedModel(model_file.from_arrays(arrays))
    except Exception as error:  # A damaged archive fails in a dozen ways.
        raise MalformedError(f"This is not a saved sparsetd model: {str(error)[:200]}.") from None
