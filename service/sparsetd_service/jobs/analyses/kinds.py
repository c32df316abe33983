"""What defines a kind of analysis, and what its task is given."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from sparsetd import FitError, FitOptions
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.layout import Data
from sparsetd.predict.value_function import ValueFunction
from sparsetd_service.jobs.messages import Progress
from sparsetd_service.jobs.tasks import DatasetFiles
from sparsetd_storage.errors import NotFoundError

if TYPE_CHECKING:  # A worker imports this module, and should not load the database's libraries.
    from sparsetd_storage.db.analyses import Question
    from sparsetd_storage.store import Store

Json = dict[str, Any]
DATASET_DELETED_MESSAGE = "The dataset has been deleted."


@dataclass(frozen=True)
class Subject:
    """The model that a task analyses, and the parameters of the request."""

    settings: Json
    """Those of the model's fit."""
    function: ValueFunction
    parameters: Json
    training: DatasetFiles | None
    """The model's own dataset, with any batches appended since. None if it has been deleted."""
    target: DatasetFiles | None
    """The dataset to analyse or score: `training`, unless a scoring names another."""
    policy_models: PolicyModels
    """Those of the models that the settings name by `model_id` which still exist."""

    @property
    def dataset(self) -> DatasetFiles:
        """`target`, for a task that cannot do without it."""
        if self.target is None:
            raise FitError(DATASET_DELETED_MESSAGE)
        return self.target

    def fitted_data(self) -> Data:
        """The batches that the model was fitted to, checked for damage."""
        return self.dataset.open_verified(self.settings.get("n_batches"))

    @classmethod
    def load(cls, store: Store, question: Question) -> Subject:
        model = store.models.get(question.model_id)
        files = {
            dataset_id: _dataset_files(store, dataset_id)
            for dataset_id in {model.dataset_id, question.dataset_id}
        }
        policy_models = {}
        for policy in FitOptions.parse(**model.settings).given_policies:
            if policy.model_id is not None:
                with contextlib.suppress(NotFoundError):
                    policy_models[policy.model_id] = store.models.function(policy.model_id)
        return cls(
            policy_models=policy_models,
            settings=model.settings,
            function=store.models.function(model.id),
            parameters=question.parameters,
            training=files[model.dataset_id],
            target=files[question.dataset_id],
        )


def _only_reason(reason: str) -> Json:
    return {"reason": reason}


@dataclass(frozen=True)
class Kind:
    """A kind of analysis."""

    name: str
    task: Callable[..., Any]
    """A module's function, which a worker calls.

    An analysis calls `task(subject, progress)`, which returns a dict or a dataclass that may hold
    arrays. A scoring calls `task(subject, path, *inputs, progress)`, which writes the file `path`.
    It raises `FitError` where the model and its data allow no answer, and `InputError` where the
    request is at fault.
    """
    needs_dataset: bool = True
    """Whether there is no point in starting the task once the dataset has been deleted."""
    objection: Callable[[Json], str | None] | None = None
    """Given a fit's settings, the reason why such a model has no answer, if there is one."""
    unavailable: Callable[[str], Json] = _only_reason
    """The answer that gives a reason in place of a result."""


def run_as_json(subject: Subject, task: Callable[..., Any], progress: Progress) -> Json:
    return as_json(task(subject, progress))


def as_json(result: Any) -> Json:
    """A task's result in the plain types that both databases hold. NaN becomes null."""
    plain: Json = orjson.loads(orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY))
    return plain


def _dataset_files(store: Store, dataset_id: str) -> DatasetFiles | None:
    try:
        return DatasetFiles.of(store.arrays, store.datasets.get(dataset_id))
    except NotFoundError:
        return None
