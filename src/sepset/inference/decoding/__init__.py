"""Best assignments: by elimination, by a cut or by search."""
