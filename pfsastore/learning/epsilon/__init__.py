"""Finding the epsilon-machine, whose states differ in their futures."""
