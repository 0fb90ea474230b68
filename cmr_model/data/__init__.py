"""From a file to columns, a schema and arrays. No torch."""
