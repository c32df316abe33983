"""Each storage of Minari and d3rlpy gives the transitions that were written."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import sparsetd

STATES = np.arange(10.0).reshape(5, 2)


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_minari_in_arrow_storage(data_format, tmp_path):
    folder = tmp_path / "data"
    for number, states in (2, STATES[:3]), (10, STATES[3:]):
        n_steps = len(states) - 1
        box = pa.FixedSizeListArray.from_arrays(states.ravel(), 2)
        episode = {
            "episode_id": [number] * len(states),
            "observations": pa.StructArray.from_arrays([box, range(len(states))], ["0", "1"]),
            "actions": [1] * n_steps + [0],
            "rewards": [float(number)] * n_steps + [0],
            "terminations": [False] * (n_steps - 1) + [number == 2, False],
        }
        ds.write_dataset(
            pa.table(episode),
            folder,
            format=data_format,
            partitioning=["episode_id"],
            existing_data_behavior="overwrite_or_ignore",
        )
        (folder / str(number) / "metadata.json").write_text("{}")
    space = {"type": "Tuple", "subspaces": [{"type": "Box"}, {"type": "Discrete"}]}
    metadata = {"data_format": data_format, "observation_space": json.dumps(space)}
    (folder / "metadata.json").write_text(json.dumps(metadata | {"total_episodes": 2}))

    arrays = sparsetd.load_minari(tmp_path)
    assert arrays["observations"].tolist() == [[0, 1, 0], [2, 3, 1], [6, 7, 0]]
    assert arrays["next_observations"].tolist() == [[2, 3, 1], [0, 0, 0], [8, 9, 1]]
    assert arrays["rewards"].tolist() == arrays["episode"].tolist() == [2, 2, 10]
    assert arrays["terminated"].tolist() == [False, True, False]
    assert arrays["actions"].tolist() == [1, 1, 1]
    assert arrays["categorical"].tolist() == ["_index_1"]
    fit = {"gamma": 0.5, "lambda_": 0.1}
    assert sparsetd.fit(tmp_path, **fit).weights == pytest.approx(
        sparsetd.fit(**arrays, **fit).weights
    )


def test_the_first_format_of_d3rlpy(tmp_path):
    with h5py.File(path := tmp_path / "buffer.h5", "w") as file:
        file.update(observations=STATES, actions=[0, 1, 0, 1, 1], rewards=[1.0, 2, 3, 4, 5])
        file.update(terminals=[0.0, 1, 0, 0, 0], episode_terminals=[0.0, 1, 0, 1, 0])
        file.update(discrete_action=True, version="1.0")
    arrays = sparsetd.load_d3rlpy(path)
    assert arrays["episode"].tolist() == [0, 0, 1, 1, 2]
    assert arrays["terminated"].tolist() == [False, True, False, False, False]
    assert arrays["rewards"].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_equal(arrays["next_observations"][:, 0], [2, 0, 6, np.nan, np.nan])

    with h5py.File(path, "r+") as file:
        del file["version"]
    with pytest.raises(sparsetd.InputError, match=r"before d3rlpy 1\.0"):
        sparsetd.load_d3rlpy(path)


def test_tuple_observations_of_d3rlpy(tmp_path):
    with h5py.File(path := tmp_path / "buffer.h5", "w") as file:
        file.update(observations_0_0=STATES[:2], observations_0_1=[[7.0], [8]], num_episodes=1)
        file.update(rewards_0=[[1.0], [2]], actions_0=[[0], [1]], terminated_0=True)
    arrays = sparsetd.load_d3rlpy(path)
    assert arrays["observations"].tolist() == [[0, 1, 7], [2, 3, 8]]
    assert arrays["feature_names"].tolist() == ["_index_0[0]", "_index_0[1]", "_index_1"]
