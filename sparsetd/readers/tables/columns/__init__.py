"""Which column is the episode, the time, the reward or a feature, judged from the header."""
