"""Working on a menu: backtests, explanations and replay."""
