"""Simplifying, and the questions: `eliminate`, `infer`, `JunctionTree` and `Posterior`."""
