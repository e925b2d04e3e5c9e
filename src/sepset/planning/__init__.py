"""Structure only, no table values: elimination orders, widths, the contraction tree and its cost."""
