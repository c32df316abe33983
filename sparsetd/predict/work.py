"""How much a query has to compute, so that a server can tell a quick one from a long one."""

from sparsetd.predict.drivers import entries_per_state
from sparsetd.predict.network import Network
from sparsetd.predict.step_sweep import MAX_STEPS
from sparsetd.predict.value_function import ValueFunction

_PRODUCTS_PER_NUMBER = 50
"""A matrix product does about so many multiplications in the time of one cosine."""
_READS_PER_NUMBER = 8
"""Features that are given need only be checked and multiplied, so many in that time."""


def work_per_state(function: ValueFunction, with_errors: bool) -> int:
    """About how many numbers, each as dear as a cosine, the answer for one state takes."""
    n_inputs = len(function.basis.inputs.used) if function.basis else 0
    n_products = function.entries_per_row * (n_inputs + len(function.labels))
    if with_errors:
        n_products += function.covariance_factor.size
    if function.actions and isinstance(network := function.actions.model, Network):
        n_products += network.input_weights.size
        n_products += len(network.action_biases) * sum(layer.size for layer in network.layers)
    n_entries = entries_per_state(function)
    if function.basis is None and function.actions is None:
        n_entries //= _READS_PER_NUMBER
    work = 1 + n_entries + n_products // _PRODUCTS_PER_NUMBER
    return work * (1 + MAX_STEPS) if function.labels and function.query_steps else work
