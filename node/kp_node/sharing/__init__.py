"""What the `aggregated` level shares, and the pool that it gets in return. Only `boundary/` sends it."""
