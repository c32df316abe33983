"""Even periods, and how long each episode was under observation."""
