"""Teams: what each owns and shares, and its people."""
