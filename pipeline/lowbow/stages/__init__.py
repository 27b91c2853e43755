"""One module a stage: a function that plans its tasks, and the functions that those tasks call."""
