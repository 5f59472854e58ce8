"""The audit trail and the monthly reports."""
