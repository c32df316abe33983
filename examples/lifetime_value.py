"""Customer lifetime value from purchases: python examples/lifetime_value.py CDNOW_master.txt"""

import sys

import sparsetd

roles = {"episode": "customer_id", "time": "date", "reward": "dollar_value"}
# A month without a purchase is a step too, and nobody is known to have left for good.
steps = {"period": "month", "until": "end", "ending": "truncated"}
model = sparsetd.fit(sys.argv[1], **roles, **steps, ignore="number_of_cds", horizon=9)
print(model)
model.predict(to="scores.csv")  # Each customer's next nine months.

test = model.backtest()
share = test.rmse / test.baselines.constant.rmse
print(f"\nRefitted up to {test.cutoff}, its RMSE is ${test.rmse:.2f}, {share:.3f} of a constant's.")
print(*(note.message for note in test.diagnostics))
