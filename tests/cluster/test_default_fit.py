"""The default fit, with its chosen basis, λ and trace, runs its passes on Dask's workers."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.cluster.test_replicas import in_batches, observed
from tests.support import worlds
from tests.support.cluster import Dask
from tests.support.logs import upload_table
from tests.support.problems import linear_system
from tests.support.server import Server

N_BATCHES = 3
PASSES = {
    "_batch_statistics": "moments",
    "_batch_sums": "returns",
    "_Measurements.__init__": "ranges",
    "_read_blocks": "samples",
    "_Tracing.next_states": "trace",
}


@pytest.fixture(scope="module")
def dask():
    with Dask() as found:
        found.grow_to(2)
        yield found


@pytest.fixture(scope="module")
def spreading(dask, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("own"), dask_scheduler=dask.address) as server:
        yield server


def count_passes(dask):
    """Start counting calls on the workers. Returns a function that gives the counts so far."""
    passes = PASSES

    def start(dask_worker):
        calls = dask_worker.calls = Counter()

        def on_call(code, _):
            name = passes.get(code.co_qualname) or passes.get(code.co_name)
            if not name:
                return sys.monitoring.DISABLE
            calls[name] += 1
            return None

        tool, event = sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_START
        if not sys.monitoring.get_tool(tool):
            sys.monitoring.use_tool_id(tool, "passes")
        sys.monitoring.register_callback(tool, event, on_call)
        sys.monitoring.set_events(tool, event)

    def on_workers(function):
        with dask.client() as client:
            return client.run(function).values()

    on_workers(start)
    return lambda: sum(on_workers(lambda dask_worker: dask_worker.calls), Counter())


def features(server):
    return in_batches([server], linear_system(120_000, 40).arrays(), N_BATCHES)


def delayed_rewards(server):
    """A reward follows the state of three steps before, which one-step TD cannot see."""
    arrays = linear_system(120_000, 40).arrays()
    arrays["rewards"] = np.roll(arrays["phi"][:, 0] - arrays["phi_next"][:, 0], 3)
    return in_batches([server], arrays, N_BATCHES)


def observations(server):
    return in_batches([server], observed(linear_system(450_000, 10)), N_BATCHES)


def daily_log(server):
    """Each upload continues the episodes of the one before, and many are cut off."""
    log = worlds.SUBSCRIBERS.log(40_000, (3, 15))
    noise = np.random.default_rng(0).normal(size=(len(log), 18)).round(2)
    log[[f"x{j}" for j in range(18)]] = noise
    log["reward"] += 3 * np.abs(noise[:, 0])
    dataset = None
    for _, part in log.groupby(log.time * N_BATCHES // 15):
        dataset = upload_table(server, part, "parquet", to=dataset)
    return dataset


@pytest.mark.parametrize(
    ("upload", "further_passes"),
    [
        (features, []),
        (delayed_rewards, ["trace"]),
        (observations, ["ranges"]),
        (daily_log, ["ranges"]),
    ],
)
def test_the_workers_read_the_rows_and_the_model_is_the_same(
    server, spreading, dask, upload, further_passes
):
    counts = count_passes(dask)
    with ThreadPoolExecutor() as pool:
        alone, spread = pool.map(lambda at: at.fit(upload(at), gamma=0.9), [server, spreading])
    calls = counts()
    for name in "moments", "returns", "samples", *further_passes:
        assert calls[name] >= (2 if "trace" in further_passes else N_BATCHES), name
    assert spread["settings"] == alone["settings"] | {
        name: pytest.approx(alone["settings"][name]) for name in ("lambda", "alpha")
    }
    np.testing.assert_allclose(
        spreading.weights(spread), server.weights(alone), rtol=1e-8, atol=1e-10
    )
    assert spread["policy_value"]["interval"] == pytest.approx(alone["policy_value"]["interval"])
