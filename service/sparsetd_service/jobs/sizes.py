"""Rough sizes of jobs, in cells of data, which decide who may use an express lane.

They need only put jobs in order: one that is taken for small and is not loses its place there.
"""

import math
import os
from typing import Any

from sparsetd import FitOptions, InputError
from sparsetd.bases.kinds import EXPANSIONS
from sparsetd.estimation.preparation import BasisPlan
from sparsetd_storage.db.datasets import DatasetRecord, Datasets
from sparsetd_storage.errors import NotFoundError

MAX_SMALL_CELLS = 1 << 20
"""1,000 rows by 1,000 features, or a file of 8 MiB. Larger jobs seldom end within seconds."""
_MIN_CELLS_PER_ROW = 32
"""However few its columns, a row is numbered, dealt into folds and given a basis's terms."""
_BYTES_PER_CELL = 8


def table_cells(n_rows: int, n_columns: int) -> float:
    return n_rows * max(n_columns, _MIN_CELLS_PER_ROW)


def file_cells(path: os.PathLike[str]) -> float:
    return os.path.getsize(path) / _BYTES_PER_CELL


def analysis_cells(datasets: Datasets, dataset_id: str, inputs: tuple[Any, ...]) -> float:
    """The size of the uploaded files among `inputs` or, if there are none, of the dataset."""
    files = [each for each in inputs if isinstance(each, os.PathLike)]
    if files:
        return sum(map(file_cells, files))
    try:
        dataset = datasets.summary(dataset_id)
    except NotFoundError:
        return 0
    return table_cells(dataset.n_transitions, dataset.n_features)


def fit_cells(dataset: DatasetRecord, fit_settings: dict[str, Any]) -> float:
    """The transitions that a fit sees, times its features as far as they are known beforehand."""
    try:
        options = FitOptions.parse(**fit_settings)
        n_rows = sum(batch.n_transitions for batch in dataset.batches[: options.n_batches])
        plan = BasisPlan.of(options, dataset.layout, n_rows, dataset.n_features)
    except InputError:  # Running the fit reports it.
        return math.inf
    basis = plan.options.basis
    if basis is None or plan.columns is None or plan.used is None:
        return table_cells(n_rows, dataset.n_features)
    columns = [column for column, is_used in zip(plan.columns, plan.used, strict=True) if is_used]
    size = EXPANSIONS[basis.kind].size(basis, columns)
    return table_cells(n_rows, size.n_features if size else len(columns))
