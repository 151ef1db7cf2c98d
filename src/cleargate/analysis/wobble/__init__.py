"""How much an unchanged version moves, and how often the gate would block it for that."""
