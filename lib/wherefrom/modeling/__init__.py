"""Statistical models and sparse array operations that both products use."""
