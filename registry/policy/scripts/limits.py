"""What one script may use."""

MAX_SECONDS = 50
"""From the call to its answer, waits included. Some clients give up after 60."""
MAX_COMPUTE_SECONDS = 5
MAX_MEMORY = 64 * 2**20
MAX_CALLS = 1000
MAX_CODE = 20_000
MAX_RESULT = 1_000_000
MAX_ARGUMENTS = 200_000
MAX_PRINTED = 1_000_000
"""These four are in characters."""
RESULT_TOKENS = 20_000
"""The cap on what an agent's own script returns."""
