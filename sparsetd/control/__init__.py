"""Action values from logged decisions: learning a policy, and off-policy evaluation.

`fitting.fit_actions` is the entry point. The modules, from the bottom up:

Data        `state_space`, `decision_points`, `allowed_actions`, `decision_data`, `state_actions`,
            `policy`, `target_policies`, `resting_states`, `empirical_mdp`
Support     `behaviour_partition`, `behaviour_tree`, `behaviour_policy`, `batch_constraint`
Two cases   `representation`, `tabular`, `function_approximation`
LSTDQ       `block_moments`, `lstdq_design`, `block_systems`, `lstdq`, `training_set`,
            `lstdq_problem`, `lstdq_folds`
Learning    `q_fit`, `lspi`, `fitted_q`, `neural_q`, `methods`, `evidence`, `learning`
Evaluation  the package `evaluation`, and `cross_fitting`
Result      `report`, `revealing_columns`, `diagnostics`, `fitting`
"""
