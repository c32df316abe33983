"""A Cox model with time-varying covariates: python cox.py problem.npz result.npz."""

import sys

import numpy as np
import pandas as pd
from lifelines import CoxTimeVaryingFitter

problem = dict(np.load(sys.argv[1]))
visits = pd.DataFrame(problem.pop("covariates")).add_prefix("x").assign(**problem)
model = CoxTimeVaryingFitter().fit(visits, id_col="patient", event_col="event")
np.savez(sys.argv[2], coefficients=model.params_.to_numpy())
