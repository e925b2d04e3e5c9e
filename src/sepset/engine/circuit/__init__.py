"""The narrow part of a plan as fixed lists of offsets, for plans that run many times."""
