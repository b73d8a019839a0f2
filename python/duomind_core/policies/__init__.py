"""What turns an instruction into motion."""
