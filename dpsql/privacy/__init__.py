"""What the layers above have in common: costs and their composition, ranges and statistics."""
