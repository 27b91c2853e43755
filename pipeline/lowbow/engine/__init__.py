"""Tasks, the workers that run them, and the runner between."""
