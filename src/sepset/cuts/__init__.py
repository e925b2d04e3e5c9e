"""Numbers only, no names: best assignments of pairwise models by minimum cuts."""
