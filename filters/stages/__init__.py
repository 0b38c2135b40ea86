"""What follows a path's condition: budgets, cooldowns, prescales and caps."""
