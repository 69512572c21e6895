"""Connected regions of an image: their labels, borders, moments and distances."""
