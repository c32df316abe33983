"""The stored models that a fit's `policy` and `baseline` name."""

from sparsetd import FitOptions, InputError
from sparsetd.control.target_policies import PolicyModels
from sparsetd.options.policy import PolicyOptions
from sparsetd_storage.db.models import Models
from sparsetd_storage.errors import ConflictError, NotFoundError


def pin_policy_models(models: Models, options: FitOptions) -> FitOptions:
    """The options with ids in place of the names of models in `policy` and `baseline`."""
    pinned = {}
    for field, policy in ("policy", options.policy), ("baseline", options.baseline):
        if isinstance(policy, PolicyOptions) and policy.model_id:
            model_id = models.newest_ids([policy.model_id]).get(policy.model_id)
            if model_id:
                pinned[field] = PolicyOptions(model_id=model_id)
    return options.model_copy(update=pinned)


def load_policy_models(models: Models, options: FitOptions) -> PolicyModels:
    """The value functions of the models that `policy` and `baseline` name, by id."""
    model_ids = {
        policy.model_id for policy in options.given_policies if policy.model_id is not None
    }
    try:
        return {model_id: models.function(model_id) for model_id in model_ids}
    except (NotFoundError, ConflictError) as error:
        raise InputError(f"model_id: {error}") from None
