"""Variables, factors, evidence and super nodes. Names become positions here, once."""
