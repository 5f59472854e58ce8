"""N+1: a list, then a call for each row. The proof is data flow, which also teaches enough to write a fix."""
