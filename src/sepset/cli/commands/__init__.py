"""The commands, each a function of its own name. Those that import the same things share a module."""
