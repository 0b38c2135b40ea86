"""What a trigger is doing: rates, efficiency and drift."""
