"""Order, ranks, budgets, packing and threads."""
