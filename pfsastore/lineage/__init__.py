"""How a machine came to be: steps and runs. Nothing here knows a database."""
