"""What follows when the model misperceives concepts: properties on true ones, decisions on seen."""
