"""Questions about a fitted model that need its data again."""
