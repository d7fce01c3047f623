"""From an analysis and a cost to a plan. Pure: nothing is run and nothing is drawn here."""
