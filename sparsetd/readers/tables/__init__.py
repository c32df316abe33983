"""Logs and tables of transitions, from CSV, Parquet, Arrow or a data frame, into `Data`.

A *log* has one row for each step of an episode. A *table of transitions* has a state and its next
state in each row. `reading` takes either through these stages:

1. `files`: the file as a stream of chunks of rows.
2. `columns`: which column is the episode, the time, the reward, or a feature.
3. `rows`: one pass, `parsing` the features into a matrix of states; then the rows as sorted steps.
4. `screening`: for a log, checks for row counters, undeclared times and target `leakage`.
5. `transitions`: the steps as a batch, after `timing` has resampled them to any even periods.
6. `description`: the record of how the dataset was read.
"""
