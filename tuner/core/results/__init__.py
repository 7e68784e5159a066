"""What tuning found: winners, the counts that they serve, and plans that were wrong."""
