"""Tables, plots and files, made from the journal."""
