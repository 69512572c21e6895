"""What `anylane.debug` is made of."""
