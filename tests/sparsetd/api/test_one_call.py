"""`sparsetd.fit` of a table in one call, and the options in its signature."""

import inspect
import pydoc
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import sparsetd
from sparsetd.readers.tables.options import TableOptions
from tests.support import signatures
from tests.support.logs import ward_log

LOG = ward_log().rename(columns={"episode": "patient"})
ARRAYS = {"phi": [[1, 0], [0, 1]], "phi_next": [[0, 1], [0, 0]], "rewards": [0, 1]}
LSTD = {"gamma": 0.9, "method": "lstd"}


@pytest.mark.parametrize("kind", ["pandas", "polars", "lazy", "arrow", "dict", "path", "text"])
def test_a_table_fits_as_if_it_had_been_read(kind, tmp_path):
    LOG.to_parquet(tmp_path / "log.parquet")
    table = {
        "pandas": LOG,
        "polars": pl.from_pandas(LOG),
        "lazy": pl.from_pandas(LOG).lazy(),
        "arrow": pa.table(LOG),
        "dict": pa.table(LOG).to_pydict(),
        "path": tmp_path / "log.parquet",
        "text": str(tmp_path / "log.parquet"),
    }[kind]
    roles = {"episode": "patient", "ignore": "pulse", "categorical": ["ward"]}
    expected = sparsetd.fit(sparsetd.read_table(LOG, **roles), **LSTD)
    model = sparsetd.fit(table, **roles, **LSTD)
    assert np.array_equal(model.weights, expected.weights)
    assert model.data.layout.reading.roles["pulse"] == "ignored"


def test_settings_reproduce_a_fit_and_options_stay_as_asked():
    model = sparsetd.fit(LOG, episode="patient", gamma=0.9, basis="linear", lambda_=(1, 10))
    again = sparsetd.fit(LOG, episode="patient", **model.settings)
    assert again.weights == pytest.approx(model.weights)
    assert model.function.profile.options["lambda"] == [1, 10]
    assert isinstance(model, sparsetd.SavedModel)


def test_arrays_go_by_position_by_name_or_as_a_dict():
    options = LSTD | {"episode": [7, 7], "terminated": [False, True], "features": [0, 1]}
    for model in (
        sparsetd.fit(*ARRAYS.values(), **options),
        sparsetd.fit(**ARRAYS, **options),
        sparsetd.fit(ARRAYS, **options),
    ):
        assert model.weights == pytest.approx([0.9, 1])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LOG, {"gama": 0.9}, "gama: unknown field; did you mean gamma?"),
        (LOG, {"gamma": 0.9, "epsiode": "patient"}, "did you mean episode?"),
        (LOG, {"gamma": 0.9, "actions": "ward"}, "did you mean action?"),
        (LOG, {"gamma": 0.9, "rewards": "score"}, "did you mean reward?"),
        (LOG, {"gamma": 0.9, "zzz": 1}, r"help\(\) lists the options"),
        (LOG, {"episode": "nobody"}, "gamma: this field is required"),
        (ARRAYS, {"gamma": 0.9, "time": "day"}, "time says how to read a table"),
        (ARRAYS["phi"], ARRAYS | {"gamma": 0.9}, "phi is given twice"),
    ],
)
def test_a_wrong_name_is_explained(data, options, message):
    with pytest.raises(sparsetd.InputError, match=message):
        sparsetd.fit(data, **options)


def test_a_table_that_was_read_takes_no_roles():
    with pytest.raises(sparsetd.InputError, match="did you mean period"):
        sparsetd.read_table(LOG, perod=30)
    data = sparsetd.read_table(LOG, episode="patient")
    with pytest.raises(sparsetd.InputError, match="give its roles to read_table"):
        sparsetd.fit(data, time="day", gamma=0.9)
    assert sparsetd.fit(data, features=["pulse"], **LSTD).settings["features"] == ["pulse"]


@pytest.mark.parametrize(
    ("function", "definition"),
    [
        (sparsetd.fit, sparsetd.FitOptions),
        (sparsetd.fit, TableOptions),
        (sparsetd.read_table, TableOptions),
        (sparsetd.Client.fit, sparsetd.FitOptions),
        (sparsetd.Client.upload, TableOptions),
    ],
)
def test_help_shows_every_option(function, definition):
    parameters = inspect.signature(function).parameters
    text = " ".join(pydoc.plain(pydoc.render_doc(function)).split())
    for name, field in definition.model_fields.items():
        assert parameters[name].default == (None if name == "gamma" else field.default)
        assert field.description in text


@pytest.mark.parametrize("file", signatures.STUBS)
def test_the_signatures_are_up_to_date(file):
    written = (signatures.ROOT / file).read_text("utf-8")
    assert written == signatures.source(file), "Run python -m tests.support.signatures."


def test_the_client_and_the_command_start_without_numpy():
    script = "import sys, sparsetd_service.cli.main, sparsetd_service.cli.remote_fit\n"
    script += "import sparsetd.report.summary; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pydantic", "jinja2"} & set(modules)
