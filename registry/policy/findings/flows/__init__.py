"""N+1: a list, then a call for each row. The proof is data flow, and what is learned from it is enough to write a fix."""
