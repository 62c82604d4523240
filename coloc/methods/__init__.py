"""The methods of the two papers, and their baselines. Arrays in, arrays out."""
