"""Causes and questions reach a client from a worker, and datasets say how they were read."""

import httpx

from sparsetd.client.transport import _service_error

CSV = {"Content-Type": "text/csv"}
ORDERS = (
    "episode,time,paid\na,2024-01-05,1\na,2024-02-11,1\na,2024-06-20,2\n"
    "b,2024-01-09,0\nb,2024-02-07,1\n"
)


def test_answering_the_questions_makes_a_dataset_that_shows_the_answers(server):
    options = {"reward": "paid", "ending": "truncated"}
    refused = server.post("/datasets", params=options, content=ORDERS, headers=CSV)
    error = _service_error(httpx.Response(422, content=refused.content))
    assert error.detail.startswith(error.cause)
    options |= {question.field: question.choices[0].value for question in error.questions}
    dataset = server.post("/datasets", params=options, content=ORDERS, headers=CSV).json()
    assert dataset["units"] == {
        "reward": "paid",
        "counts_steps": False,
        "step_length": 1,
        "time_unit": "month",
        "episode": "episode",
    }
    assert (dataset["reading"]["period"], dataset["reading"]["until"]) == ("month", "2024-06-20")

    problem = server.post("/fit", json={"dataset_id": dataset["id"], "gamma": 1}).json()
    assert problem["questions"][0]["field"] == "gamma"
    options = {"dataset_id": dataset["id"], "horizon": 3, "policy": "optimal"}
    assert server.post("/fit", json=options).json()["questions"][0]["field"] == "policy"


def test_an_image_is_named_whatever_its_declared_type(server):
    for media_type in "text/csv", "application/octet-stream":
        headers = {"Content-Type": media_type}
        response = server.post("/datasets/preview", content=b"\x89PNG\r\n", headers=headers)
        assert response.json()["cause"].startswith("The file seems to be an image. A table can")
