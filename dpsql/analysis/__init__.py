"""From SQL text to a labelled relation, or a refusal. No private row is read here."""
