"""From a resolved query to relations, with the person of each row."""
