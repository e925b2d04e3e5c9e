"""Binary decision diagrams, for logic that is too wide for tables."""
