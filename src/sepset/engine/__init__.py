"""Numbers only, no names: lay a plan out as a tape of steps, and run it."""
