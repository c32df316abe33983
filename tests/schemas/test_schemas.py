import pytest
from pydantic import ValidationError

from sparsetd import FitOptions
from sparsetd_schemas.datasets import JsonUpload
from sparsetd_schemas.models import FitRequest
from sparsetd_schemas.queries import ValuesRequest


def test_a_fit_request_is_the_librarys_options_and_a_dataset():
    request = FitRequest.model_validate({"dataset_id": "d", "gamma": 0.5, "lambda": 2})
    options = FitOptions.parse(gamma=0.5, lambda_=2)
    assert request.model_dump() == options.model_dump() | {"dataset_id": "d", "name": None}


def test_booleans_in_phi_are_numbers():
    rows = [[True, 0.5], [False, 2]]
    assert ValuesRequest(phi=rows).phi == [[1, 0.5], [0, 2]]
    upload = JsonUpload(phi=rows, phi_next=rows[::-1], rewards=[1, 2])
    assert [type(cell) for cell in upload.phi_next[0]] == [float, float]


@pytest.mark.parametrize("cell", ["1", "true", None, [1]])
def test_text_stays_out_of_phi_beside_booleans(cell):
    with pytest.raises(ValidationError) as caught:
        ValuesRequest(phi=[[True, 1], [False, cell]])
    assert [error["loc"] for error in caught.value.errors()] == [("phi", 1, 1)]
