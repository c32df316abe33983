"""Off-policy evaluation, on features of its own and never on those of the learner.

`policy_evaluation.evaluate_policies` is the entry point. The modules, from the bottom up:

Features    `states`, `propensities`, `designs`
Estimate    `weighted_lstdq`, `checks`, `evaluator`
Rows        `fingerprint`, `held_out`
Result      `comparison`, `policy_evaluation`
"""
