"""The call path's plain SQL: call records and counters."""
