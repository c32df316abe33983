"""Off-policy evaluation, on features of its own and never on those of the learner.

`policy_evaluation.PolicyEvaluation` is the entry point. The modules, from the bottom up:

Features    `recorded`, `fixed_effects`, `states`, `propensities`, `designs`, `shared_design`,
            `tabular_design`
Estimate    `weighted_lstdq`, `measurement`, `markov_test`, `measurer`
Checks      `traced`, `checks`, `optimism`, `evaluator`
Rows        `fingerprint`, `held_out`
Result      `comparison`, `policy_evaluation`
"""
