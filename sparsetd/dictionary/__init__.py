"""The search for the terms of the basis auto, on a sample of whole episodes.

`growing` leads: it finds the whole numbers that are labels, proposes summaries of history, fits
scores for the next step, and lets a stepwise search choose among functions of all those.
"""
