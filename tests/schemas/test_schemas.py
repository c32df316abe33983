from sparsetd import FitOptions
from sparsetd_schemas.models import FitRequest


def test_a_fit_request_is_the_librarys_options_and_a_dataset():
    request = FitRequest.model_validate({"dataset_id": "d", "gamma": 0.5, "lambda": 2})
    options = FitOptions.parse(gamma=0.5, lambda_=2)
    assert request.model_dump() == options.model_dump() | {"dataset_id": "d", "name": None}


def test_the_openapi_document_describes_every_body(server):
    paths = server.get("/openapi.json").json()["paths"]
    for path, field in (
        ("/datasets", "phi_next"),
        ("/fit", "lambda"),
        ("/models/{model_id}/value", "phi"),
    ):
        content = paths[path]["post"]["requestBody"]["content"]
        assert field in content["application/json"]["schema"]["properties"]
