"""What users do with a result and their events."""
