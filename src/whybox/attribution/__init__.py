"""Why this prediction? Methods that share it out among the features."""
