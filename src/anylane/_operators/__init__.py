"""One declaration per operator, and what is derived from it: the direct call, `validate`, and plans."""
