"""The OpenAPI document has what a reader and a generated client need."""

import re

import pytest


@pytest.fixture(scope="module")
def document(server):
    return server.get("/openapi.json").json()


@pytest.fixture(scope="module")
def operations(document):
    return [operation for path in document["paths"].values() for operation in path.values()]


def objects_in(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from objects_in(child)


def resolved(document, schema):
    return document["components"]["schemas"][schema["$ref"].removeprefix("#/components/schemas/")]


def parameters_of(operations, operation_id):
    (operation,) = (each for each in operations if each["operationId"] == operation_id)
    return {parameter["name"]: parameter for parameter in operation["parameters"]}


def test_every_field_parameter_and_operation_is_described(document, operations):
    described = {
        (schema.get("title"), name): field
        for schema in objects_in(document)
        for name, field in schema.get("properties", {}).items()
    }
    for operation in operations:
        described[operation["operationId"], None] = operation
        for parameter in operation.get("parameters", ()):
            described[operation["operationId"], parameter["name"]] = parameter
    assert len(described) > 400
    assert [place for place, each in described.items() if not each.get("description")] == []


def test_a_dataclass_field_has_its_own_docstring_or_that_of_its_base(document):
    fields = document["components"]["schemas"]["PolicyValue"]["properties"]
    assert fields["reason"]["description"] == "Why there is no estimate, or no interval."
    assert "`null` for a model" in fields["method"]["description"]


def test_every_reference_resolves(document):
    references = [schema for schema in objects_in(document) if "$ref" in schema]
    assert references
    assert all(resolved(document, schema) for schema in references)


def test_operations_have_short_distinct_ids(operations):
    ids = [operation["operationId"] for operation in operations]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){0,2}", each) for each in ids)


def test_every_error_is_the_one_problem(operations):
    problem = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operation in operations:
        assert operation["responses"]["4XX"]["content"] == problem
        assert operation["responses"]["5XX"]["content"] == problem


def test_the_routes_that_make_something_declare_the_idempotency_key(operations):
    with_key = {
        operation["operationId"]
        for operation in operations
        for parameter in operation.get("parameters", ())
        if (parameter["name"], parameter["in"]) == ("Idempotency-Key", "header")
    }
    assert with_key == {"create_dataset", "append_batch", "fit"}


@pytest.mark.parametrize(
    ("path", "field"),
    [("/datasets", "phi_next"), ("/fit", "lambda"), ("/models/{model_id}/value", "phi")],
)
def test_hand_read_bodies_are_described(document, path, field):
    body = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    assert field in resolved(document, body["schema"])["properties"]


def test_no_default_is_declared_that_would_change_a_request_if_it_were_sent(document, operations):
    assert "default" not in document["components"]["schemas"]["FitRequest"]["properties"]["gamma"]
    for operation_id in "create_dataset", "append_batch", "score_to_json":
        parameters = parameters_of(operations, operation_id)
        assert "default" not in parameters["reward_timing"]["schema"]
        assert "default" not in parameters["drop_incomplete"]["schema"]
