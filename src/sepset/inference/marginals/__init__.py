"""Posterior probabilities of variables, of factors and of several variables at once."""
