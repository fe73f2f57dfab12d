"""From a table's columns to numbers, and the model that weighs them."""
