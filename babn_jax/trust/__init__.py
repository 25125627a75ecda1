"""When an answer may be accepted: temperatures, familiarity, error bounds and conformal sets."""
