"""Customer lifetime value from the CDNOW purchase log, checked against what customers then spent.

python examples/lifetime_value.py CDNOW_master.txt
"""

import sys

import numpy as np

import sparsetd

path = sys.argv[1]
log = sparsetd.read_table(
    path,
    episode="customer_id",
    time="date",
    reward="dollar_value",
    ignore=["number_of_cds"],
    period="month",  # A month without a purchase is a step too,
    until="1997-09-30",  # and so are those after a customer's last one.
    ending="truncated",  # Nobody is known to have left for good.
)
model = sparsetd.fit(log, horizon=9)
low, high = model.policy_value.interval
print(f"A new customer spends ${low:.0f} to ${high:.0f} in their first nine months.")

# Each customer's next nine months, from their own purchases so far.
scores = model.predict()
customers = scores["episode"].to_numpy().astype(int)
values = scores["value"].to_numpy()

customer, date, _, dollars = np.loadtxt(path, skiprows=1).T
later = np.bincount(customer.astype(int), dollars * (date > 19970930))[customers]
# The constant is the best there is: the mean of what followed, known only in hindsight.
error = np.sqrt(np.mean((values - later) ** 2))
print(
    f"RMSE against the spend that followed: ${error:.2f}, {error / later.std():.3f} of a "
    "constant's."
)
