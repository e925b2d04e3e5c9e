"""Questions about a fault tree: importance measures and minimal cut sets."""
