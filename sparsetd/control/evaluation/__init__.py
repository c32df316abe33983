"""Off-policy evaluation, on features of its own and never on those of the learner.

`policy_evaluation.PolicyEvaluation` is the entry point. The modules, from the bottom up:

Features    `states`, `propensities`, `designs`
Estimate    `weighted_lstdq`, `measurement`
Checks      `markov_test`, `traced`, `checks`, `optimism`, `evaluator`
Rows        `fingerprint`, `held_out`
Result      `comparison`, `policy_evaluation`
"""
