"""Estimates past the treewidth: sequential Monte Carlo, guided by a weighted mini-bucket bound."""
