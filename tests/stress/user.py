"""A user who uploads, appends, fits, queries and deletes, and knows what must be there."""

import random
import time
import uuid

import httpx
import numpy as np

import sparsetd
from tests.support.server import NPZ, npz_bytes

ROWS, K, GAMMA = 3000, 12, 0.5


def batch(seed):
    rng = np.random.default_rng(seed)
    phi, phi_next = rng.normal(size=(2, ROWS, K))
    return {"phi": phi, "phi_next": phi_next, "rewards": rng.normal(size=ROWS)}


def lstd(seeds):
    parts = list(map(batch, seeds))
    phi, phi_next, rewards = (np.concatenate([x[name] for x in parts]) for name in parts[0])
    return np.linalg.solve(phi.T @ (phi - GAMMA * phi_next), phi.T @ rewards)


class User:
    """With `patient`, a request that meets a dead server is sent again under the same key."""

    def __init__(self, seed, address, patient):
        self.rng, self.address, self.patient = random.Random(seed), address, patient
        self.http = httpx.Client(timeout=120, trust_env=False, verify=False)
        self.datasets, self.models, self.steps, self.retries = {}, {}, 0, 0

    def run(self, done):
        with self.http:
            while not done.is_set() and self.steps < 20_000:
                actions = [self.append, self.fit, self.fit, self.query, self.delete]
                few = len(self.datasets) < 3
                self.rng.choice([self.upload] * few + actions * bool(self.datasets))()
                self.steps += 1

    def send(self, method, path, headers=(), **options):
        headers = {"Idempotency-Key": uuid.uuid4().hex, **dict(headers)}
        for attempt in range(1200):
            try:
                response = self.http.request(
                    method, self.address() + path, headers=headers, **options
                )
            except httpx.TransportError:
                if not self.patient:
                    raise
                self.retries += not attempt
                time.sleep(0.1)
            else:
                assert response.status_code < 500, response.text
                response.repeated = attempt > 0
                return response
        raise TimeoutError(path)

    def upload(self, to=None):
        seed, path = self.rng.getrandbits(32), f"/datasets/{to}/batches" if to else "/datasets"
        response = self.send("POST", path, NPZ, content=npz_bytes(batch(seed)))
        if response.status_code == 413 and self.patient:  # Its worker was killed twice over.
            return
        assert response.status_code == 201, response.text
        dataset = response.json()
        seeds = self.datasets[dataset["id"]] = [*self.datasets.get(to, ()), seed]
        assert (dataset["n_batches"], dataset["n_transitions"]) == (len(seeds), ROWS * len(seeds))

    def append(self):
        self.upload(self.rng.choice(list(self.datasets)))

    def fit(self):
        dataset = self.rng.choice(list(self.datasets))
        # A list of λ makes a fit long enough to be interrupted.
        options = self.rng.choice([{"method": "lstd"}, {"lambda": [0, 1e-9], "alpha": 0}])
        request = {"dataset_id": dataset, "gamma": GAMMA, **options}
        response = self.send("POST", f"/fit?wait={self.rng.choice([0, 60])}", json=request)
        model = response.json()
        assert response.status_code in (201, 202) or self.was_killed(model["detail"]), model
        self.models[model.get("id") or model["model_id"]] = self.datasets[dataset]

    def was_killed(self, reason):
        return self.patient and "killed 3 times" in reason

    def query(self):
        if self.models:
            self.check_model(self.rng.choice(list(self.models)))

    def check_model(self, model_id):
        model = self.send("GET", f"/models/{model_id}?wait=100").json()
        if model["status"] != "succeeded":
            assert model["status"] == "failed", model
            assert self.was_killed(model["error"]), model
            return
        answer = self.send("POST", f"/models/{model_id}/value", json={"phi": np.eye(K).tolist()})
        np.testing.assert_allclose(answer.json()["values"], lstd(self.models[model_id]), atol=1e-8)

    def delete(self):
        own, route = self.rng.choice([(self.datasets, "datasets"), (self.models, "models")])
        if own:
            response = self.send("DELETE", f"/{route}/{(key := self.rng.choice(list(own)))}")
            if response.status_code == 409:
                assert "still being fitted" in response.text
            else:
                assert response.status_code == 204 or (
                    response.repeated and response.status_code == 404
                )
                del own[key]


def check_store(server, users):
    """The server holds what was acknowledged, whole, and nothing else."""
    for user in users:
        user.http = server.http
        for model_id in user.models:
            user.check_model(model_id)
    datasets = {key: seeds for user in users for key, seeds in user.datasets.items()}
    with sparsetd.Client(server.url) as client:
        assert {x.id for x in client.datasets()} == set(datasets)
        assert {x.id for x in client.models()} == {x for user in users for x in user.models}
    for key, seeds in datasets.items():
        model = server.fit({"id": key}, gamma=GAMMA, method="lstd")
        np.testing.assert_allclose(server.weights(model), lstd(seeds), atol=1e-8)
        assert len(list((server.data_dir / "arrays" / key).glob("*.batch"))) == len(seeds)
    for path in server.files():
        assert path.name in datasets or (
            path.parent.name in datasets and path.suffix in (".batch", ".cache", ".merged")
        )
